"""Both buses keep one contract, and the one over NATS outlasts its broker."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import tracemalloc
from contextlib import AsyncExitStack
from functools import partial

import pytest

from newtinfra.bus.memory import MemoryBus
from newtinfra.bus.nats import NatsBus
from newtinfra.postgres.database import open_database
from newtinfra.postgres.identity import database_identity
from support.servers import Nats
from support.stores import PATIENT
from support.wire import PATIENCE, TOKEN, settings_with

OTHER = "another-token-of-enough-length"


async def one_database():
    return "database"


def bus_on(nats, identify=one_database, **cluster):
    return NatsBus(settings_with({"nats": nats.url, **cluster}).cluster, identify)


@pytest.fixture(params=["memory", "nats"])
async def ends(request, nats_url, monkeypatch):
    """A publisher and a subscriber."""
    if request.param == "memory":
        yield (MemoryBus(),) * 2
    else:
        # Or a subscription that the broker is slow to confirm would be taken for an outage.
        monkeypatch.setattr("newtinfra.bus.nats._TIMEOUT_SECONDS", PATIENCE)
        settings = settings_with({"nats": nats_url})
        async with (
            NatsBus(settings.cluster, one_database) as publisher,
            NatsBus(settings.cluster, one_database) as subscriber,
        ):
            await carries(publisher, await inbox(subscriber, "probe"), "probe")
            yield publisher, subscriber


async def inbox(bus, subject="live"):
    queue = asyncio.Queue()
    queue.unsubscribe = await bus.subscribe(subject, queue.put_nowait)
    return queue


async def carries(publisher, queue, subject="live"):
    """What is published while a bus reconnects is lost, so this repeats itself."""
    probe = os.urandom(8)
    async with asyncio.timeout(PATIENCE):
        while probe not in [queue.get_nowait() for _ in range(queue.qsize())]:
            await publisher.publish(subject, probe)
            await asyncio.sleep(0.02)


async def logged(caplog, words):
    async with asyncio.timeout(PATIENCE):
        while words not in caplog.text:
            await asyncio.sleep(0.02)


async def test_what_follows_a_subscription_arrives_in_order(ends):
    publisher, subscriber = ends
    first, second, other = [await inbox(subscriber, subject) for subject in ("live.1", "live.1", "live.2")]
    sent = [b"%d" % number for number in range(500)]
    for data in sent:
        await publisher.publish("live.1", data)
    assert [await first.get() for _ in sent] == [await second.get() for _ in sent] == sent
    assert other.empty()


async def test_unsubscribing_ends_only_that_subscription(ends):
    publisher, subscriber = ends
    gone = await inbox(subscriber)
    await gone.unsubscribe()
    left, stays = await inbox(subscriber), await inbox(subscriber)
    for queue in (left, gone):
        await queue.unsubscribe()
    await publisher.publish("live", b"news")
    assert await stays.get() == b"news"
    assert gone.empty() and left.empty()


async def test_a_subscriber_that_raises_harms_nobody(ends):
    publisher, subscriber = ends
    await subscriber.subscribe("live", lambda _: 1 / 0)
    queue = await inbox(subscriber)
    await publisher.publish("live", b"news")
    assert await queue.get() == b"news"


async def test_a_message_too_large_for_the_broker_costs_only_itself(ends):
    publisher, subscriber = ends
    queue = await inbox(subscriber)
    await publisher.publish("large", bytes(2 << 20))
    await publisher.publish("live", b"news")
    assert await queue.get() == b"news"


async def test_a_copy_of_a_database_hears_nothing_of_the_original(postgres, nats_url):
    settings = settings_with({"nats": nats_url})
    original = await postgres.create_database()
    async with open_database(original, PATIENT):  # makes the tables
        pass
    urls = [original, await postgres.create_database(copy_of=original)]
    async with AsyncExitStack() as stack:
        buses = []
        for url in (original, *urls):
            database = await stack.enter_async_context(open_database(url, PATIENT))
            bus = NatsBus(settings.cluster, partial(database_identity, database))
            buses.append(await stack.enter_async_context(bus))
        runner, gateway, copy = buses
        ours, theirs = await inbox(gateway), await inbox(copy)
        await carries(copy, await inbox(copy, "probe"), "probe")
        await carries(runner, ours)
        await copy.publish("live", b"its own")
        assert await theirs.get() == b"its own"
    for url in urls:
        await postgres.drop_database(url)


async def test_a_service_that_outlives_a_failover_meets_one_that_starts_after_it(nats_url, monkeypatch):
    monkeypatch.setattr("newtinfra.bus.nats._IDENTITY_SECONDS", 0.01)
    settings, identity = settings_with({"nats": nats_url}), "primary"

    async def identify():
        return identity

    async with NatsBus(settings.cluster, identify) as old:
        queue = await inbox(old)
        identity = "standby"
        async with NatsBus(settings.cluster, identify) as new:
            await carries(new, queue)


def test_one_process_imports_neither_nats_nor_grpc():
    code = "import sys, newtinfra.bus, newtinfra.deltas; assert not {'nats', 'grpc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_broker_that_is_absent_at_the_start_and_later_crashes_costs_only_time(caplog):
    caplog.set_level(logging.INFO)
    nats, tasks = Nats("--auth", TOKEN), asyncio.all_tasks()
    async with bus_on(nats) as bus:
        queue = await inbox(bus)
        await bus.publish("live", b"lost")
        async with nats:
            await carries(bus, queue)
            await nats.crash()
            await bus.publish("live", b"lost")
            late = await inbox(bus, "late")
            await nats.start()
            await carries(bus, queue)
            await carries(bus, late, "late")
    assert "NATS is back" in caplog.text and TOKEN not in caplog.text
    # Servers that other tests share run on this loop too.
    assert not [task for task in asyncio.all_tasks() - tasks if "nats" in repr(task)]


async def test_a_frozen_broker_blocks_no_publisher_and_fills_no_memory(caplog):
    others = asyncio.all_tasks()
    async with Nats() as nats, bus_on(nats, keepalive_seconds=0.5) as bus:
        queue = await inbox(bus)
        await carries(bus, queue)
        tasks = [task for task in asyncio.all_tasks() - others if "nats/aio" in repr(task)]
        os.kill(nats.process.pid, signal.SIGSTOP)
        tracemalloc.start()
        try:
            for _ in range(1000):
                await bus.publish("flood", bytes(500_000))
                await asyncio.sleep(0)
            assert tracemalloc.get_traced_memory()[1] < 64 << 20
        finally:
            tracemalloc.stop()
        await logged(caplog, "no NATS")
        _, left = await asyncio.wait(tasks, timeout=PATIENCE)
        os.kill(nats.process.pid, signal.SIGCONT)
        assert not left
        await carries(bus, queue)


async def test_a_refused_token_is_logged_once_and_tried_again(tmp_path, caplog):
    configuration, broker_log = tmp_path / "nats.conf", tmp_path / "nats.log"
    configuration.write_text(f'authorization {{ token: "{OTHER}" }}')
    async with Nats("-c", str(configuration), "-l", str(broker_log)) as nats, bus_on(nats) as bus:
        queue = await inbox(bus)
        async with asyncio.timeout(PATIENCE):
            while broker_log.read_text().count("authentication error") < 3:
                await asyncio.sleep(0.05)
        assert caplog.text.count("refuses the cluster token") == 1 and TOKEN not in caplog.text
        configuration.write_text(f'authorization {{ token: "{TOKEN}" }}')
        os.kill(nats.process.pid, signal.SIGHUP)
        await carries(bus, queue)


async def test_the_bus_follows_the_broker_to_the_spare_token(tmp_path, monkeypatch, caplog):
    configuration = tmp_path / "nats.conf"
    configuration.write_text(f'authorization {{ token: "{TOKEN}" }}')
    monkeypatch.setenv("NEWT_CLUSTER_SPARE_TOKEN", OTHER)
    async with Nats("-c", str(configuration)) as nats, bus_on(nats) as bus:
        queue = await inbox(bus)
        await carries(bus, queue)
        configuration.write_text(f'authorization {{ token: "{OTHER}" }}')
        os.kill(nats.process.pid, signal.SIGHUP)
        await logged(caplog, "no NATS")
        await carries(bus, queue)


async def test_with_tls_the_bus_speaks_only_to_a_trusted_broker(certify, caplog):
    tls = certify("DNS:newt.test")
    trust = {"ca": tls["ca"], "server_name": "newt.test"}
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        secure = await enter(Nats("--tls", "--tlscert", tls["cert"], "--tlskey", tls["key"], "--auth", TOKEN))
        bus = await enter(bus_on(secure, tls=trust))
        await carries(bus, await inbox(bus))
        await enter(bus_on(secure, tls=trust | {"ca": certify("DNS:newt.test")["ca"]}))
        await logged(caplog, "SSLCertVerificationError")
        await enter(bus_on(await enter(Nats()), tls=trust))
        await logged(caplog, "SecureConnWantedError")


async def test_a_shared_subject_gives_each_message_to_one_process(nats_url, monkeypatch):
    monkeypatch.setattr("newtinfra.bus.nats._TIMEOUT_SECONDS", PATIENCE)
    settings, heard = settings_with({"nats": nats_url}), asyncio.Queue()
    async with AsyncExitStack() as stack:
        buses = [await stack.enter_async_context(NatsBus(settings.cluster, one_database)) for _ in range(2)]
        for place, bus in enumerate(buses):
            await bus.subscribe(
                "work", lambda data, place=place: heard.put_nowait((place, data)), shared=True
            )
        for number in range(100):
            await buses[0].publish("work", b"%d" % number)
        async with asyncio.timeout(PATIENCE):
            places, messages = zip(*[await heard.get() for _ in range(100)], strict=True)
    assert (set(places), len(set(messages)), heard.qsize()) == ({0, 1}, 100, 0)
