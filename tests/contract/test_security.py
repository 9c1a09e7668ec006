"""The cluster token and TLS on internal calls."""

import asyncio

import grpc
import pytest

from newt.v1 import multiplex_pb2
from newt_provider_client.adapters.grpc import serve_provider_client
from newt_toolhost.adapters.grpc import serve_toolhost
from newtcore.errors import NotSent, Unavailable
from newtinfra.settings import SettingsError
from support.wire import SERVERS, TOKEN, connect, settings_with

OTHER = "another-token-of-enough-length"


async def reach(settings, port):
    async with connect(settings, port) as remote:
        return await remote.toolhost.read_skill(SERVERS, "reached", None)


@pytest.mark.parametrize("header", [None, "", "Bearer ", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {OTHER}"])
async def test_every_method_refuses_a_call_without_the_token(puppet, header):
    settings = settings_with()
    codes = []
    for server in (serve_toolhost(settings, puppet), serve_provider_client(settings, puppet, puppet)):
        async with (
            server as port,
            grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            service = multiplex_pb2.DESCRIPTOR.services_by_name["MultiplexService"]
            for method in service.methods:
                start = channel.unary_stream(f"/{service.full_name}/{method.name}")
                call = start(b"", metadata=() if header is None else (("authorization", header),))
                codes.append(await call.code())
    assert set(codes) == {grpc.StatusCode.UNAUTHENTICATED}
    assert puppet.calls == 0


async def test_a_wrong_token_is_unavailable_and_is_not_repeated(puppet, monkeypatch):
    async with serve_toolhost(settings_with(), puppet) as port:
        monkeypatch.setenv("NEWT_CLUSTER_TOKEN", OTHER)
        with pytest.raises(Unavailable, match="cluster token") as raised:
            await reach(settings_with(), port)
    assert TOKEN not in str(raised.value) and OTHER not in str(raised.value)


async def test_neighbouring_steps_of_a_rotation_work_together(puppet, monkeypatch):
    steps = [(TOKEN, ""), (TOKEN, OTHER), (OTHER, TOKEN), (OTHER, "")]

    async def works(server, client):
        monkeypatch.setenv("NEWT_CLUSTER_TOKEN", steps[server][0])
        monkeypatch.setenv("NEWT_CLUSTER_SPARE_TOKEN", steps[server][1])
        async with serve_toolhost(settings_with(), puppet) as port:
            monkeypatch.setenv("NEWT_CLUSTER_TOKEN", steps[client][0])
            monkeypatch.setenv("NEWT_CLUSTER_SPARE_TOKEN", steps[client][1])
            [result] = await asyncio.gather(reach(settings_with(), port), return_exceptions=True)
        return result == "reached"

    for step in range(3):
        assert await works(step, step + 1) and await works(step + 1, step)
    assert not await works(3, 0)


@pytest.mark.parametrize("token", ["", "short", "sixteen letters and spaces", "não-é-ascii-não-é-ascii"])
async def test_a_token_that_is_missing_weak_or_unsendable_stops_the_start(puppet, monkeypatch, token):
    monkeypatch.setenv("NEWT_CLUSTER_TOKEN", token)
    for opening in (serve_toolhost(settings_with(), puppet), connect(settings_with(), 0)):
        with pytest.raises(SettingsError, match=r"cluster\.token_env"):
            async with opening:
                pass


async def test_a_proxy_in_the_environment_is_not_used(puppet, monkeypatch):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as proxy:
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        for name in ("no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        async with serve_toolhost(settings_with(), puppet) as port:
            assert await reach(settings_with(), port) == "reached"


async def test_tls_needs_a_trusted_certificate_with_the_right_name(puppet, certify):
    tls = certify("DNS:newt.test")
    async with serve_toolhost(settings_with({"tls": tls}), puppet) as port:
        assert await reach(settings_with({"tls": {"ca": tls["ca"], "server_name": "newt.test"}}), port)
        wrong = [None, {"ca": tls["ca"]}, {"ca": certify("DNS:newt.test")["ca"], "server_name": "newt.test"}]
        attempts = (reach(settings_with({"tls": each}), port) for each in wrong)
        assert {type(error) for error in await asyncio.gather(*attempts, return_exceptions=True)} == {NotSent}
    assert puppet.calls == 1


async def test_a_wrong_tls_file_is_named(puppet, certify, tmp_path):
    good = certify()
    (tmp_path / "notes").write_text("not a certificate")
    for key, path in [
        ("cert", None),
        ("cert", str(tmp_path / "absent")),
        ("cert", str(tmp_path / "notes")),
        ("key", certify()["key"]),
    ]:
        with pytest.raises(SettingsError, match=rf"^cluster\.tls\.{key}:"):
            async with serve_toolhost(settings_with({"tls": good | {key: path}}), puppet):
                pass
