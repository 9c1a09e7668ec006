"""A queue of 100,000 open questions from 1,000 tenants, against one of a tenth of that."""

from bench.copies import copy_session
from bench.lab import AGENT, TOKEN, Agent
from bench.meters import as_it_grows, tenfold
from newtkit import app
from newtkit.scripted import Call, Reply

_YES = {"answers": {"approval": {"approve": True}}}


def _model(seen):
    asks = "Refund me." in seen.last_user_text and not seen.results
    return Reply(calls=[Call("refund")]) if asks else Reply("I have passed it on.")


def _app(refunded):
    agent = app.Agent(AGENT, "Give refunds.", model=AGENT)

    @agent.tool(approval="Give a refund?", approver="staff")
    async def refund(ctx: app.Context) -> str:
        """Give a refund."""
        refunded.append(ctx.session)
        return "Done."

    return agent.provider_app(TOKEN)


async def measure(lab):
    most, tenants, page = lab.size((100_000, 1000, 100), (100, 2, 5))
    refunded, asked = [], []
    async with (
        app.serve(_app(refunded)) as url,
        lab.newt(Agent(script=_model, app=url), grpc=True) as site,
    ):
        await site.turn("seed", text="Refund me.")

        async def listed(query):
            return len((await site.get(f"approvals?limit={page}&{query}"))["approvals"])

        async def first_page(_):
            assert await listed("state=open") == page

        async def over_grpc(_):
            found = await site.rpc.start("ListAgentApprovals", state="APPROVAL_STATE_OPEN", limit=page)
            assert len(found.approvals) == page

        async def one_tenant(questions):
            assert await listed("tenant=t0") >= min(questions // tenants - 1, page)

        async def answered(_):
            assert await listed("state=answered") == 0

        async def answer(_):
            key, question = asked.pop()
            await site.turn(key, start=site.call("POST", f"sessions/{key}/approvals/{question['id']}", _YES))
            assert refunded[-1] == key

        works = {
            "The first 100 that are open": first_page,
            "The same over gRPC": over_grpc,
            "One tenant's, a thousandth of all": one_tenant,
            "Those that are answered, when none is": answered,
            "An answer, until its turn has made the call and ended": answer,
        }

        async def grow(questions):
            await copy_session(site.pool, "seed", questions, tenants)
            # The kit takes an answer only from the session that it asked, so copies cannot be answered.
            for key in (f"real{questions}-{number}" for number in range(lab.size(50, 1))):
                await site.turn(key, text="Refund me.")
                asked.append((key, *(await site.get(f"sessions/{key}/approvals"))["approvals"]))

        for row in await as_it_grows(lab, tenfold(most, "questions"), works, grow):
            yield row
