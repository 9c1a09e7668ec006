"""Events accepted a second, each on disk before its answer, from 64 callers."""

from datetime import UTC, datetime, timedelta

from bench.lab import AGENT, ONE_CALL
from bench.meters import by_callers, timed
from newt.v1.events_pb2 import PostEventRequest

_SESSIONS = 2000


async def measure(lab):
    count = lab.size(20_000, 20)
    later = datetime.now(UTC) + timedelta(days=1)  # so that no turn shares the cores
    async with lab.newt(ONE_CALL, grpc=True) as site:

        async def over_http(number):
            await site.post(f"http{number % _SESSIONS}", deliver_at=later.isoformat())

        async def over_grpc(number):
            session = f"grpc{number % _SESSIONS}"
            await site.rpc.start(
                "PostEvent",
                PostEventRequest(
                    agent=AGENT, session=session, id=str(number), text="Hello.", deliver_at=later
                ),
            )

        for name, post in (("HTTP", over_http), ("gRPC", over_grpc)):
            stored, before = await site.pool.fetchval("SELECT count(*) FROM events"), site.cpu()
            seconds = await timed(by_callers(64, count, post))
            newt, postgres = (now - then for now, then in zip(site.cpu(), before, strict=True))
            assert await site.pool.fetchval("SELECT count(*) FROM events") == stored + count
            yield {
                "Over": name,
                "A second": round(count / seconds),
                "newt's CPU ms for each": round(newt / count, 2),
                "Postgres's": round(postgres / count, 2),
            }
