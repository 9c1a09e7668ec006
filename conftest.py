"""Real servers for every test. Each pytest process starts its own, when a test first asks."""

import subprocess

import pytest

from support.servers import Nats, Postgres


@pytest.fixture(scope="session")
async def postgres():
    """The shared server. A test that stops or crashes one makes its own `Postgres()`."""
    async with Postgres() as server:
        yield server


@pytest.fixture
async def database_url(postgres):
    """A new, empty database."""
    url = await postgres.create_database()
    yield url
    await postgres.drop_database(url)


@pytest.fixture(scope="session")
async def nats_url():
    async with Nats() as server:
        yield server.url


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
