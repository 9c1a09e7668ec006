import subprocess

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


@pytest.fixture(scope="session")
def certify(tmp_path_factory):
    """Gives a `[cluster.tls]` table with a new certificate that is its own authority."""

    def make(name="IP:127.0.0.1"):
        folder = tmp_path_factory.mktemp("tls")
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
            f" -subj /CN=newt -addext subjectAltName={name} -keyout key.pem -out cert.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        return {"ca": f"{folder}/cert.pem", "cert": f"{folder}/cert.pem", "key": f"{folder}/key.pem"}

    return make
