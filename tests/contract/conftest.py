import pytest

from support.wire import TOKEN, Puppet


@pytest.fixture(scope="module", autouse=True)
def tokens():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEWT_CLUSTER_TOKEN", TOKEN)
        patch.delenv("NEWT_CLUSTER_SPARE_TOKEN", raising=False)
        patch.setenv("HELPER_TOKEN", "the-token-of-the-helper-agent")
        yield


@pytest.fixture
def puppet():
    return Puppet()
