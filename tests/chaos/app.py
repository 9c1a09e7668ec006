"""The application and the model. For each event the agent charges once, sends once, and may set a reminder.

The model gives every call a fresh id, as real ones do. So a turn that forgets a call and decides on it again
makes it under a new key, and the application sees it twice.
"""

import asyncio
import re
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

from newtkit.app import Agent, Context, Turn, serve
from newtkit.scripted import Call, Reply, ScriptedModel

TOKEN = "the-agent-token"
REMIND = "remind me"


def reminder_of(name):
    return f"{name}-reminder"


def names_in(text):
    """An event's text holds its name, which is unique across sessions, as `#name`."""
    return re.findall(r"#([\w-]+)", text)


class App:
    def __init__(self, random):
        self.random = random
        self.charges = Counter()  # by session and event name
        self.sends = defaultdict(set)  # the idempotency keys, likewise
        self.send_calls = 0
        self.webhooks = defaultdict(list)  # by session, as they were accepted
        self.refuses_every = None  # so many webhook requests
        self.webhook_requests = self.webhooks_refused = 0
        self.before = {}  # what "model" or "charge" awaits, in place of a short pause

    async def __aenter__(self):
        routes = [
            Route("/webhook", self._webhook, methods=["POST"]),
            Mount("/", self._agent().provider_app(TOKEN)),
        ]
        async with AsyncExitStack() as stack:
            url = await stack.enter_async_context(serve(Starlette(routes=routes)))
            self.port = int(url.rpartition(":")[2])
            self.model = await stack.enter_async_context(ScriptedModel(self._script, keep_seen=False))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    async def _pause(self, place):
        await (self.before[place]() if place in self.before else asyncio.sleep(self.random.uniform(0, 0.15)))

    def _agent(self):
        agent = Agent(
            "shop", "Charge for each event, then confirm it.", max_model_calls=60, history_budget=3000
        )

        @agent.turn
        async def context(session: str) -> Turn:
            return Turn(instructions="A new turn.")

        @agent.tool(retention="durable")
        async def charge(ctx: Context, name: str) -> str:
            """Every call takes money."""
            self.charges[ctx.session, name] += 1
            await self._pause("charge")
            return "Done."

        @agent.tool(retention="outward", idempotent=True)
        async def send(ctx: Context, name: str) -> str:
            """Every new idempotency key sends a message."""
            self.send_calls += 1
            self.sends[ctx.session, name].add(ctx.idempotency_key)
            await self._pause("send")
            return "Done."

        return agent

    async def _webhook(self, request):
        body = await request.json()
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Response(status_code=401)
        self.webhook_requests += 1
        if self.refuses_every and self.webhook_requests % self.refuses_every == 0:
            self.webhooks_refused += 1
            return Response(status_code=503)
        self.webhooks[body["session"]].append(body)
        return Response()

    async def _script(self, seen):
        await self._pause("model")
        if "<compaction>" in seen.last_user_text:
            return Reply(calls=[Call("checkpoint", {"memory": ["All is paid."]})])
        start = max(n for n, message in enumerate(seen.messages) if "<turn_context>" in message.text)
        turn = seen.messages[start:]
        said = "\n".join(m.text for m in turn if m.role == "user").rpartition("</turn_context>")[2]
        never_ran = ("Not run", "The tool could not be reached")
        tried = {r.call_id for m in turn for r in m.results if not r.content.startswith(never_ran)}
        done = {
            (call.name, call.arguments.get("name") or call.arguments["text"])
            for message in turn
            for call in message.calls
            if call.id in tried
        }
        soon = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
        reminders = [f"#{reminder_of(name)}" for name in re.findall(rf"#([\w-]+) {REMIND}", said)]
        calls = [Call("schedule", {"at": soon, "text": t}) for t in reminders if ("schedule", t) not in done]
        for tool in ("charge", "send"):
            calls += [Call(tool, {"name": name}) for name in names_in(said) if (tool, name) not in done]
            if calls:
                return Reply(calls=calls)
        return Reply("All done.", chunk_size=4)
