"""What the gRPC binding promises beyond the ports: errors, large values, and peers that come and go."""

import asyncio
import os
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from newt_provider_client.adapters.grpc import serve_provider_client
from newt_toolhost.adapters.grpc import serve_toolhost
from newtcore.errors import Invalid, Overflow, Rejected, Unavailable
from newtinfra.rpc import client, endpoints
from newtinfra.settings import SettingsError
from newtlocal.processes import free_ports
from support.errors import no_errors_logged
from support.network import Wire
from support.wire import PATIENCE, SERVERS, Heard, ask, connect, group, over_grpc, settings_with


@pytest.fixture
async def remote(puppet):
    async with over_grpc(settings_with(), puppet, puppet, puppet) as remote:
        yield remote


def channel_to(port):
    return grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


async def drain(changes):
    return [change async for change in changes]


USES = {
    "model": lambda remote, word: remote.models.complete(ask(word), Heard()),
    "call": lambda remote, word: remote.toolhost.call(group(word), Heard()),
    "unary": lambda remote, word: remote.toolhost.read_skill(SERVERS, word, None),
    "until_stale": lambda remote, word: remote.toolhost.until_stale(SERVERS, word),
    "watch": lambda remote, word: drain(remote.toolhost.watch_resources(SERVERS, word, ())),
}


@pytest.mark.parametrize("kind", [Invalid, Overflow, Rejected, Unavailable])
async def test_errors_cross_with_their_kind_and_words(remote, puppet, kind):
    puppet.error = kind("não:\n100% " + "🦎" * 3900)
    for use in USES.values():
        with pytest.raises(kind) as raised:
            await use(remote, "go")
        assert str(raised.value) == str(puppet.error)


async def test_an_error_that_is_cut_short_keeps_its_kind(remote, puppet):
    puppet.error = Invalid("\ud83e" + "🦎" * 100_000)
    with pytest.raises(Invalid, match="more characters"):
        await USES["unary"](remote, "go")


@pytest.mark.parametrize("use", USES)
async def test_a_bug_is_unavailable_and_its_words_stay_behind(remote, puppet, use):
    puppet.error = KeyError("sk-secret")
    with pytest.raises(Unavailable, match="KeyError") as raised:
        await USES[use](remote, "go")
    assert "sk-secret" not in str(raised.value)


async def test_outcomes_that_came_before_an_error_are_delivered(puppet):
    async def call(group, listener, call=puppet.call):
        await call(group, listener)
        raise Unavailable("lost")

    puppet.call, heard = call, Heard()
    async with over_grpc(settings_with(), puppet, puppet, puppet) as remote:
        with pytest.raises(Unavailable):
            await remote.toolhost.call(group("a", "b"), heard)
    assert [outcome.content for _, _, outcome in heard.events] == ["a", "b"]


@pytest.mark.parametrize("use", USES)
async def test_cancelling_reaches_the_service(remote, puppet, use, caplog):
    with no_errors_logged(caplog):
        task = asyncio.create_task(USES[use](remote, "hold"))
        await puppet.holding.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(puppet.ended.wait(), PATIENCE)


async def test_closing_a_watch_reaches_the_service(remote, puppet):
    changes = remote.toolhost.watch_resources(SERVERS, "hold", ("app://a", ""))
    assert [await anext(changes) for _ in range(3)] == ["app://a", "", None]
    await changes.aclose()
    await asyncio.wait_for(puppet.ended.wait(), PATIENCE)


async def test_a_cancelled_or_failed_call_leaves_nothing_on_a_stream_for_the_next(remote, puppet):
    async def echoes():
        texts = [str(number) for number in range(20)]
        replies = await asyncio.gather(*(remote.models.complete(ask(text), Heard()) for text in texts))
        assert [reply.parts[0].text for reply in replies] == texts

    await echoes()
    held = asyncio.create_task(remote.models.complete(ask("hold"), Heard()))
    await asyncio.wait_for(puppet.holding.wait(), PATIENCE)
    held.cancel()
    await echoes()
    puppet.error = Unavailable("away")
    with pytest.raises(Unavailable):
        await remote.models.complete(ask(), Heard())
    puppet.error = None
    await echoes()


async def test_a_burst_of_calls_is_answered_whole(remote):
    names = [str(number) for number in range(1500)]
    assert await asyncio.gather(*(USES["unary"](remote, name) for name in names)) == names


async def test_an_answer_at_the_limit_crosses_both_ways(remote):
    text = "x" * settings_with().limits.answer_bytes
    reply = await remote.models.complete(ask(text), Heard())
    assert len(reply.parts[0].text) == len(text)


async def test_a_prompt_too_large_to_send_is_an_overflow(puppet):
    settings = settings_with(limits={"answer_bytes": 1000})
    async with over_grpc(settings, puppet, puppet, puppet) as remote:
        with pytest.raises(Overflow, match="bytes"):
            await remote.models.complete(ask("x" * (16 << 20)), Heard())
    assert puppet.calls == 0


async def test_health_checks_need_no_token(puppet):
    async with serve_toolhost(settings_with(), puppet) as port, channel_to(port) as channel:
        for service in ("", "newt.v1.ToolhostService"):
            request = health_pb2.HealthCheckRequest(service=service)
            answer = await health_pb2_grpc.HealthStub(channel).Check(request)
            assert answer.status == answer.SERVING


async def test_a_call_waits_for_a_peer_that_is_slow_to_connect(puppet, monkeypatch):
    monkeypatch.setattr(client, "_POLLS_AFTER_FAILURE", 1)
    settings = settings_with()
    async with (
        serve_toolhost(settings, puppet) as port,
        Wire(port) as wire,
        connect(settings, wire.address.rpartition(":")[2]) as remote,
    ):
        stalled = asyncio.create_task(wire.stall_at(b"HTTP/2.0"))
        call = asyncio.create_task(USES["unary"](remote, "late"))
        await stalled
        await asyncio.wait([call], timeout=3 * client._POLL_SECONDS)
        wire.flow()
        assert await call == "late"


async def test_a_port_in_use_stops_the_start(puppet):
    async with serve_toolhost(settings_with(), puppet) as port:
        with pytest.raises(SettingsError, match=r"cluster\.toolhost_listen"):
            async with serve_toolhost(settings_with({"toolhost_listen": f"127.0.0.1:{port}"}), puppet):
                pass


async def test_a_stopping_server_ends_watches_and_lets_calls_finish(puppet):
    settings, heard = settings_with({"drain_seconds": 600}), Heard()
    async with AsyncExitStack() as server:
        port = await server.enter_async_context(serve_toolhost(settings, puppet))
        async with connect(settings, port) as remote:
            changes = remote.toolhost.watch_resources(SERVERS, "hold", ())
            await anext(changes)
            call = asyncio.create_task(remote.toolhost.call(group("first", "hold"), heard))
            await heard.next("finished")
            stopping = asyncio.create_task(server.aclose())
            with pytest.raises(Unavailable, match="stopping"):
                await anext(changes)
            assert not stopping.done()
            puppet.release.set()
            await call
            await stopping
    assert [outcome.content for _, _, outcome in heard.events] == ["first", "hold"]


async def test_a_stopping_server_does_not_wait_for_ever(puppet, monkeypatch):
    monkeypatch.setattr(endpoints, "_UNWIND_SECONDS", PATIENCE)
    settings = settings_with({"drain_seconds": 0.05})
    async with AsyncExitStack() as server:
        port = await server.enter_async_context(serve_toolhost(settings, puppet))
        async with connect(settings, port) as remote:
            call = asyncio.create_task(USES["call"](remote, "hold"))
            await puppet.holding.wait()
            await server.aclose()
            assert puppet.ended.is_set()
            with pytest.raises(Unavailable):
                await call


@asynccontextmanager
async def server_process():
    [port] = free_ports(1)  # nobody else takes it once the server is gone
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "support.wire", str(port)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
    )
    try:
        yield process, int(await process.stdout.readline())
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_server_lost_mid_stream_is_unavailable_and_its_successor_is_used_at_once(puppet, fault):
    heard = Heard()
    async with AsyncExitStack() as first:
        process, port = await first.enter_async_context(server_process())
        settings = settings_with({"provider_client_listen": f"127.0.0.1:{port}"})
        # Short, but the server must answer within it until it is frozen.
        async with connect(settings, port, keepalive_seconds=2.5) as remote:
            call = asyncio.create_task(remote.models.complete(ask("hold"), heard))
            await heard.next("started")
            process.send_signal(fault)
            with pytest.raises(Unavailable, match=f"provider-client at 127.0.0.1:{port}"):
                await asyncio.wait_for(call, PATIENCE)
            await first.aclose()
            if fault == signal.SIGKILL:
                with pytest.raises(Unavailable):
                    await USES["model"](remote, "nobody")
            async with serve_provider_client(settings, puppet, puppet):
                assert (await USES["model"](remote, "again")).parts[0].text == "again"
    assert puppet.calls == 1
