"""The two endpoints of newt's event API, in front of any peer. The live feed is in memory."""

import asyncio
import gc
import logging
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web


class Event(msgspec.Struct):
    id: str
    text: str


# Takes a session key and an event. Returns, once the event counts as received, the running turn.
Accept = Callable[[str, Event], Awaitable[Awaitable[object]]]


class Feed:
    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.grew = asyncio.Event()

    def publish(self, **frame: object) -> None:
        self.frames.append(b"id: %d\ndata: %b\n\n" % (len(self.frames) + 1, msgspec.json.encode(frame)))
        self.grew.set()
        self.grew.clear()


async def serve(accept: Accept) -> None:
    feeds: defaultdict[str, Feed] = defaultdict(Feed)
    running: set[asyncio.Task[None]] = set()

    async def follow(feed: Feed, turn: Awaitable[object]) -> None:
        feed.publish(type="turn_started")
        try:
            await turn
        except Exception as error:
            logging.exception("turn failed")
            feed.publish(type="turn_failed", error=repr(error))
        else:
            feed.publish(type="turn_completed")

    async def events(request: web.Request) -> web.Response:
        key, event = request.match_info["key"], msgspec.json.decode(await request.read(), type=Event)
        turn = await accept(key, event)
        feeds[key].publish(type="received", event_id=event.id)
        task = asyncio.create_task(follow(feeds[key], turn))
        running.add(task)
        task.add_done_callback(running.discard)
        return web.json_response({"inbox_id": len(feeds[key].frames), "duplicate": False}, status=202)

    async def live(request: web.Request) -> web.StreamResponse:
        feed, cursor = feeds[request.match_info["key"]], int(request.query.get("cursor", 0))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:  # until the client leaves, which cancels the handler
            if cursor == len(feed.frames):
                await feed.grew.wait()
            frames, cursor = feed.frames[cursor:], len(feed.frames)
            await response.write(b"".join(frames))

    async def healthz(_: web.Request) -> web.Response:
        return web.Response()

    app, base = web.Application(), "/v1/agents/assistant/sessions/{key}"
    app.add_routes(
        [web.post(f"{base}/events", events), web.get(f"{base}/live", live), web.get("/healthz", healthz)]
    )
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    gc.freeze()  # every peer gets the usual collector tuning for a server
    gc.set_threshold(50_000)
    await web.TCPSite(runner, "127.0.0.1", int(os.environ["PORT"]), backlog=2048).start()
    await asyncio.Event().wait()
