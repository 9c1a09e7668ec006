"""Many calls share a stream and its messages, and none of them suffers for it."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle

import grpc
import pytest
from msgspec.structs import replace

from newt.v1.multiplex_pb2 import Batch, Failure, Piece, Start
from newt.v1.multiplex_pb2_grpc import MultiplexServiceStub
from newt_provider_client.adapters.grpc import serve_provider_client
from newt_runner.adapters import grpc as runner_grpc
from newt_toolhost.adapters.grpc import serve_toolhost
from newtapi.records import Attempt
from newtcore.errors import CutOff, NotSent
from newtcore.ports.model import ModelReply
from newtinfra.rpc import methods, stream, streams
from newtinfra.rpc.endpoints import Endpoints
from newtinfra.rpc.pieces import CANCEL, KEEP, MESSAGE_BYTES, NO_CALL, PIECE_BYTES, START, Joiner, Outbox
from support.network import Wire
from support.wire import (
    PATIENCE,
    SERVERS,
    TOKEN,
    Heard,
    Puppet,
    ask,
    connect,
    group,
    over_grpc,
    settings_with,
)

AUTHORIZED = (("authorization", f"Bearer {TOKEN}"),)


@pytest.fixture
def lasting_streams(monkeypatch):
    """A stream takes calls however slowly the test runs."""
    monkeypatch.setattr(streams, "_SILENCE_SECONDS", 600)
    monkeypatch.setattr(streams, "_AGE_SECONDS", 600)


def channel_to(port):
    return grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def skill(name):
    request = methods.READ_SKILL.request.dump((SERVERS, name, None))
    return Start(method=methods.READ_SKILL.path, request=request).SerializeToString()


def messages_of(outbox):
    return list(iter(outbox.take, b""))


async def test_a_huge_call_goes_in_slices_and_lets_small_ones_pass():
    outbox, joiner, huge = Outbox(()), Joiner(), bytes(range(256)) * 20_000
    outbox.put(1, START, huge)
    for call in range(2, 100):
        outbox.put(call, START, b"small")
    outbox.put(NO_CALL, KEEP, b"kept")
    messages = messages_of(outbox)
    first, *_, last = (list(joiner.read(message)) for message in messages)
    assert first == [(NO_CALL, KEEP, b"kept"), *((call, START, b"small") for call in range(2, 100))]
    assert last == [(1, START, huge)]
    assert max(map(len, messages)) <= MESSAGE_BYTES


async def test_a_call_that_is_withdrawn_halfway_never_starts():
    outbox, joiner = Outbox(()), Joiner()
    outbox.put(1, START, b"x" * 10 * PIECE_BYTES)
    assert not list(joiner.read(outbox.take()))
    assert outbox.withdraw(1)
    outbox.put(1, CANCEL)
    assert list(joiner.read(outbox.take())) == [(1, CANCEL, b"")]


async def test_calls_that_are_ready_together_are_answered_in_one_message(puppet):
    batch = Batch(pieces=[Piece(call=call, kind=START, data=skill(f"s{call}")) for call in (1, 2, 3)])
    async with serve_toolhost(settings_with(), puppet) as port, channel_to(port) as channel:
        duplex = MultiplexServiceStub(channel).Calls(metadata=AUTHORIZED)
        await duplex.write(batch)
        pieces = (await duplex.read()).pieces
        duplex.cancel()
    answers = [each for each in pieces if each.kind == Piece.KIND_RESPONSE]
    assert [methods.READ_SKILL.response.load(each.data) for each in answers] == ["s1", "s2", "s3"]


@pytest.mark.parametrize(
    "start",
    [
        Start(method=methods.READ_SKILL.path, request=b"\xff"),
        Start(method="/newt.v1.ToolhostService/Later"),
        Start.FromString(skill("x" * (16 << 20))),
    ],
    ids=["unreadable", "unknown", "too large"],
)
async def test_a_request_that_cannot_be_served_fails_alone(puppet, start):
    outbox, ends = Outbox(()), {}
    outbox.put(1, START, start.SerializeToString())
    outbox.put(2, START, skill("fine"))
    settings = settings_with(limits={"answer_bytes": 1000})
    async with serve_toolhost(settings, puppet) as port, channel_to(port) as channel:
        duplex = MultiplexServiceStub(channel).Calls(metadata=AUTHORIZED)
        for message in messages_of(outbox):
            await duplex.write(Batch.FromString(message))
        while 1 not in ends:
            ends |= {piece.call: piece for piece in (await duplex.read()).pieces}
        duplex.cancel()
    assert Failure.FromString(ends[1].data).cause == Failure.CAUSE_NOT_SENT
    assert puppet.calls == 1


async def test_a_shared_prefix_crosses_once_and_each_call_gets_its_own(puppet, lasting_streams, monkeypatch):
    monkeypatch.setattr(stream, "_KEPT_BYTES", 2500)
    prefixes = [b"a" * 1000, b"b" * 1000, b"c" * 1000, b"", b"d" * (PIECE_BYTES + 1)]
    sent, seen, take = [], [], Outbox.take

    async def complete(request, listener):
        seen.append(request.prompt.shared)
        return ModelReply(())

    monkeypatch.setattr(Outbox, "take", lambda outbox: sent.append(take(outbox)) or sent[-1])
    puppet.complete = complete
    async with over_grpc(settings_with(), puppet, puppet, puppet) as remote:
        for shared in prefixes * 3:
            await remote.models.complete(replace(ask(), prompt=replace(ask().prompt, shared=shared)), Heard())
    assert seen == prefixes * 3
    assert [b"".join(sent).count(shared) for shared in prefixes[:3]] == [1, 1, 3]  # The third found no room.


async def test_a_broken_stream_tells_the_calls_that_left_from_those_that_did_not(puppet, lasting_streams):
    settings = settings_with()
    async with (
        serve_toolhost(settings, puppet) as port,
        Wire(port) as wire,
        connect(settings, wire.address.rpartition(":")[2]) as remote,
    ):
        begun = asyncio.create_task(remote.toolhost.call(group("hold"), Heard()))
        await puppet.holding.wait()
        huge = group("huge", arguments={"text": "stall here" + "x" * (30 << 20)})
        unsent = asyncio.create_task(remote.toolhost.call(huge, Heard()))
        await wire.stall_at(b"stall here")
        await wire.cut()
        errors = await asyncio.gather(begun, unsent, return_exceptions=True)
        await asyncio.wait_for(puppet.ended.wait(), PATIENCE)
    assert [type(error) for error in errors] == [CutOff, NotSent]
    assert puppet.calls == 1


async def test_a_stream_that_has_been_silent_gets_no_call(puppet, monkeypatch):
    monkeypatch.setattr(streams, "_SILENCE_SECONDS", 0)
    settings = settings_with()
    async with (
        serve_toolhost(settings, puppet) as port,
        Wire(port) as wire,
        connect(settings, wire.address.rpartition(":")[2]) as remote,
    ):
        await remote.toolhost.call(group("first"), Heard())
        stalled = asyncio.create_task(wire.stall_at(b""))
        call = asyncio.create_task(remote.toolhost.call(group("second"), Heard()))
        await stalled
        await wire.cut()
        wire.flow()
        [outcome] = await asyncio.gather(call, return_exceptions=True)
    assert (type(outcome), puppet.calls) in [(type(None), 2), (NotSent, 1)]  # It is never in doubt.


@asynccontextmanager
async def balanced(*ports):
    """Give the streams to a balancer that sends each new one to the next of these ports."""
    async with AsyncExitStack() as stack:
        channels = cycle([await stack.enter_async_context(channel_to(port)) for port in ports])
        pool = streams.Streams(
            "toolhost", lambda: next(channels).stream_stream(methods.CALLS)(metadata=AUTHORIZED)
        )
        stack.push_async_callback(pool.close)
        yield pool


async def test_overlapping_calls_spread_evenly_over_the_replicas(lasting_streams):
    puppets, settings = [Puppet() for _ in range(3)], settings_with()
    async with AsyncExitStack() as stack:
        ports = [await stack.enter_async_context(serve_toolhost(settings, each)) for each in puppets]
        pool = await stack.enter_async_context(balanced(*ports))
        used = set()
        async with asyncio.timeout(PATIENCE):
            while len(used) < 3:
                used.add(chosen := await pool.choose())
                chosen.start(skill("hold"))
                await asyncio.sleep(0.01)
        for _ in range(3 * max(len(each.calls) for each in used)):
            (await pool.choose()).start(skill("hold"))
        loads = [len(each.calls) for each in used]
    assert max(loads) - min(loads) <= 1


async def test_a_call_fails_unsent_if_the_server_answers_pings_but_accepts_no_stream(puppet, monkeypatch):
    async def hang(*_):
        await asyncio.Future()

    monkeypatch.setattr(Endpoints, "_serve", hang)
    monkeypatch.setattr(streams, "_ACCEPT_SECONDS", 0.01)
    async with serve_toolhost(settings_with({"drain_seconds": 0.01}), puppet) as port, balanced(port) as pool:
        with pytest.raises(NotSent, match="no replica answered"):
            await asyncio.wait_for(pool.choose(), PATIENCE)


async def test_a_stopping_server_sends_new_calls_elsewhere_and_finishes_its_own(puppet, lasting_streams):
    settings, successor = settings_with({"drain_seconds": 600}), Puppet()
    async with AsyncExitStack() as server, serve_toolhost(settings, successor) as next_port:
        port = await server.enter_async_context(serve_toolhost(settings, puppet))
        async with balanced(port, next_port) as pool, asyncio.timeout(PATIENCE):
            first = await pool.choose()
            _, held = first.start(skill("hold"))
            await puppet.holding.wait()
            stopping = asyncio.create_task(server.aclose())
            while not first.retired:
                await asyncio.sleep(0.005)
            await (await pool.choose()).start(skill("next"))[1].get()
            puppet.release.set()
            assert methods.READ_SKILL.response.load(await held.get()) == "hold"
            await stopping  # The stream has closed, or this would take the whole drain.
    assert (puppet.calls, successor.calls) == (1, 1)


async def test_a_stream_closes_when_it_is_old_but_not_before_its_calls_end(puppet, monkeypatch):
    monkeypatch.setattr(streams, "_AGE_SECONDS", 0.02)
    async with serve_toolhost(settings_with(), puppet) as port, balanced(port) as pool:
        old = await pool.choose()
        _, held = old.start(skill("hold"))
        await asyncio.sleep(0.03)
        assert await pool.choose() is not old
        puppet.release.set()
        assert methods.READ_SKILL.response.load(await held.get()) == "hold"
        assert await old._duplex.code() is grpc.StatusCode.OK


@pytest.mark.parametrize("answers", [True, False])
async def test_a_reserved_call_that_is_cancelled_hears_how_far_it_got(puppet, monkeypatch, answers):
    monkeypatch.setattr(runner_grpc, "_HEAR_OUT_SECONDS", PATIENCE if answers else 0.01)
    free, heard = Attempt(0, 0, "main", "model", "interrupted", free=True), Heard()

    async def complete(request, listener):
        puppet.holding.set()
        try:
            await asyncio.Future()
        finally:
            if not answers:
                await puppet.release.wait()
            listener.attempt(free)

    puppet.complete, settings = complete, settings_with()
    async with serve_provider_client(settings, puppet, puppet) as port, connect(settings, port) as remote:
        call = asyncio.create_task(remote.models.complete(ask(reserved=True), heard))
        await puppet.holding.wait()
        call.cancel()
        await asyncio.wait([call])
        puppet.release.set()
    assert call.cancelled()
    assert heard.attempts == [free if answers else Attempt(0, 0, "", "", "interrupted")]
