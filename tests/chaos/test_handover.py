"""Stopping on purpose costs nothing, and being slow is not being dead."""

import asyncio

from chaos.audit import audit
from chaos.cluster import Cluster
from chaos.load import chatting, crowd

from support.newt import until

FOR_EVER = 3600  # a lease that no test outlasts: a turn that moves was handed over


async def test_sigterm_hands_running_turns_to_another_runner_at_once():
    async with (
        Cluster(lease=FOR_EVER, replicas=1) as cluster,
        crowd(cluster.services["gateway"], 4, cluster.random) as people,
    ):
        first, second = cluster.services["runner"]
        asked, answer = [], asyncio.Event()
        cluster.app.before["model"] = lambda: asked.append(None) or answer.wait()
        for person in people:
            await person.post()
        await until(lambda: len(asked) == len(people))
        if not await cluster.leases(first):
            first, second = second, first
        moving = len(await cluster.leases(first))

        assert await first.stop() == 0
        await until(lambda: len(asked) == len(people) + moving)
        assert len(await cluster.leases(second)) == len(people)
        answer.set()
        report = await audit(cluster.fetch, cluster.app, people)
    assert report.findings == {}
    assert (report.seen["sends"], report.seen["waits for an outage"]) == (len(people), 0)


async def test_a_rolling_restart_of_every_service_fails_no_turn():
    async with (
        Cluster(lease=FOR_EVER) as cluster,
        crowd(cluster.services["gateway"], 12, cluster.random) as people,
    ):
        async with chatting(people, cancels=False):  # a cancel, too, leaves outcomes unknown
            await until(lambda: any(person.turns for person in people))
            for newt in cluster.processes:
                assert await newt.stop() == 0
                await newt.start()
        report = await audit(cluster.fetch, cluster.app, people)
    assert report.findings == {}
    assert report.seen["waits for an outage"] == 0
    assert report.seen["charges of unknown outcome"] == report.seen["sends of unknown outcome"] == 0


async def test_a_slow_but_healthy_tool_is_not_taken_over():
    lease = 4
    async with (
        Cluster(lease=lease, replicas=1) as cluster,
        crowd(cluster.services["gateway"], 1, cluster.random) as [person],
    ):
        cluster.app.before["charge"] = lambda: asyncio.sleep(2.5 * lease)
        await person.post()
        report = await audit(cluster.fetch, cluster.app, [person])
        [(claims,)] = await cluster.fetch("SELECT epoch FROM sessions")
    assert report.findings == {}
    assert (claims, report.seen["charges"], report.seen["charges of unknown outcome"]) == (1, 1, 0)
