"""One session, as an application sees it: plain HTTP, and the live feed."""

import asyncio
import itertools
import json
from dataclasses import dataclass
from urllib.parse import quote

TOKEN = "token-of-the-test-agents"
ENDS = ("turn_completed", "turn_failed")
PATIENCE = 120  # seconds; only a failing test waits this long


async def eventually(look):
    """Wait until the async function `look` gives something true, and return it."""
    async with asyncio.timeout(PATIENCE):
        while not (found := await look()):
            await asyncio.sleep(0.02)
    return found


@dataclass
class Turn:
    end: dict  # its last frame
    frames: list
    seen: list  # its model calls

    @property
    def results(self):
        """The tool results that the model was shown, in order."""
        return [result.content for seen in self.seen[1:] for result in seen.last_results]

    def of(self, kind):
        return [frame for frame in self.frames if frame["type"] == kind]


class Session:
    def __init__(self, agent, key):
        self.agent, self.key = agent, key
        self.path = f"/v1/agents/{agent.name}/sessions/{quote(key, safe='')}"
        self.frames = []  # all that the feed has shown, each with its number as "id" if it has one
        self._ids = itertools.count(1)
        self._following = None
        self._news = asyncio.Event()

    async def request(self, verb, path="", body=None, *, expect=200, **options):
        """The answer's JSON. `expect=None` takes any status."""
        options.setdefault("headers", {"Authorization": f"Bearer {self.agent.token}"})
        url = path if path.startswith("/v1/") else self.path + path
        async with self.agent.world.http.request(verb, url, json=body, **options) as response:
            text = await response.text()
            assert expect in (None, response.status), f"{verb} {url}: {response.status} {text}"
        return json.loads(text) if text else None

    async def post(self, text="Hello.", **fields):
        """Returns the event's id."""
        event = {"id": f"m{next(self._ids)}", "text": text, **fields}
        await self.request("POST", "/events", event, expect=202)
        return event["id"]

    async def turn(self, *steps, text="Hello.", fails=None, **fields):
        """Post an event, and see its turn through exactly these steps to its end, or to the code `fails`."""
        start = len(self.agent.seen)
        self.agent.script(*steps)
        end = await self.ended(await self.post(text, **fields), fails)
        assert not self.agent.steps, "the turn ended before its script did"
        frames = [frame for frame in self.frames if frame.get("turn") == end["turn"]]
        return Turn(end, frames, self.agent.seen[start:])

    async def ended(self, event_id, fails=None):
        """The first frame that ends a turn with this event: `turn_completed`, or a failure with that code."""
        end = await self.frame(where=lambda frame: frame["type"] in ENDS and event_id in frame["event_ids"])
        assert end.get("code") == fails, (end, self.agent.world.errors)
        return end

    async def completed(self, event_id):
        """Its `turn_completed`, whatever failed before."""
        return await self.frame("turn_completed", where=lambda frame: event_id in frame["event_ids"])

    async def frame(self, kind=None, *, nth=1, where=lambda frame: True, **fields):
        """Wait for the nth frame, from the session's start, that has this type and these fields."""
        self.follow()
        fields |= {"type": kind} if kind else {}
        try:
            async with asyncio.timeout(PATIENCE):
                while (
                    len(found := [f for f in self.frames if fields.items() <= f.items() and where(f)]) < nth
                ):
                    if self._following.done():
                        raise AssertionError("the feed ended") from self._following.exception()
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            raise AssertionError(f"no frame {fields} came; the last were {self.frames[-5:]}") from None
        return found[nth - 1]

    def once_followed(self, step):
        """That step, held until the feed is open: text deltas are not stored for a late reader."""

        async def held(seen):
            await self.frame("received")
            return step

        return held

    def follow(self):
        """The task that fills `frames`. Once the feed has ended, this resumes it."""

        async def follow():
            cursor = max((frame.get("id", 0) for frame in self.frames), default=0)
            try:
                async for frame in self.live(f"?cursor={cursor}"):
                    self.frames.append(frame)
                    self._news.set()
            finally:
                self._news.set()

        if self._following is None or self._following.done():
            self._following = asyncio.create_task(follow())
        return self._following

    async def live(self, query="", headers=None):
        headers = {"Authorization": f"Bearer {self.agent.token}", **(headers or {})}
        url = f"{self.path}/live{query}"
        async with self.agent.world.http.get(url, headers=headers, read_bufsize=1 << 22) as response:
            assert (response.status, response.content_type) == (200, "text/event-stream")
            numbered = {}
            async for line in response.content:
                field, _, value = line.decode().partition(": ")
                if field == "id":
                    numbered = {"id": int(value)}
                elif field == "data":
                    yield json.loads(value) | numbered
                    numbered = {}

    async def status(self):
        return await self.request("GET")

    async def idle(self):
        """Its status, once no runner holds it."""

        async def look():
            return (status := await self.status())["lease_owner"] is None and status

        return await eventually(look)

    async def sql(self, statement, *arguments):
        """For what no request can bring about. `$1` is the session's id. Runners are then woken."""
        database, find = self.agent.world.database, "SELECT id FROM sessions WHERE agent = $1 AND key = $2"
        session_id = await database.fetchval(find, self.agent.name, self.key)
        value = await database.fetchval(statement, session_id, *arguments)
        await database.execute("SELECT wake_runners('{}')")
        return value

    async def lose_runner(self):
        """As if its owner had died: it can write no more, and its lease has yet to run out."""
        await self.sql("UPDATE sessions SET owner = 'dead', epoch = epoch + 1 WHERE id = $1")

    async def events(self, state):
        return (await self.request("GET", f"/events?state={state}"))["events"]

    async def turns(self):
        """Oldest first."""
        return (await self.request("GET", "/turns"))["turns"][::-1]

    async def entries(self):
        return (await self.request("GET", "/history"))["entries"]

    async def history(self):
        """A line for each part: `user:`, `assistant:`, `result:` or `error:` and text, or `call: NAME`."""
        messages = [entry["entry"] for entry in await self.entries()]
        return [_line(message["role"], part) for message in messages for part in message["parts"]]

    async def close(self):
        if self._following:
            self._following.cancel()
            await asyncio.gather(self._following, return_exceptions=True)
        await self.request("DELETE", "?force=true", expect=None)


def _line(role, part):
    match part["type"]:
        case "text":
            return f"{role}: {part['text']}"
        case "tool_call":
            return f"call: {part['name']}"
    return f"{'error' if part['is_error'] else 'result'}: {part['content']}"
