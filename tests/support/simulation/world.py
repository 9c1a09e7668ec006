"""One run: people post, runners work, and the seed's faults strike. Then all goes quiet, and is checked."""

import asyncio
import hashlib
import logging
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random

from newt_gateway.feeds import Feeds
from newt_gateway.names import SessionName
from newt_runner.runner import build_runner
from newt_runner.webhooks import Webhooks
from newtcore.codec import encode
from newtcore.errors import Unavailable
from newtcore.ports.live import Frames, live_subject
from newtcore.session.events import Event
from newtinfra.bus.wakeups import Waker
from newtinfra.settings.load import parse_settings
from support.local_calls import NoFiles
from support.memory_store import MemoryStore
from support.simulation.app import POISON, App, mark
from support.simulation.buttons import Buttons
from support.simulation.checks import CHECKS, ORDINARY, Intents
from support.simulation.loop import Process, VirtualLoop, outside
from support.simulation.model import Model
from support.simulation.network import LossyBus, Network, RemoteStore
from support.simulation.staff import Staff

START = datetime(2027, 1, 1, tzinfo=UTC)
LEASE = 3
STORMY_SECONDS = 6
SESSIONS = (SessionName("plain", "a"), SessionName("plain", "b"), SessionName("rich", "a"))
SETTINGS = parse_settings(f"""
database.url_env = "UNUSED"
runner.lease_seconds = {LEASE}
routes.main = {{ protocol = "openai-chat", model = "m", base_url = "http://model" }}
models.default.chain = ["main"]
agents.plain = {{ context_provider = "http://app", token_env = "UNUSED" }}

[agents.rich]
context_provider = "http://app"
token_env = "UNUSED"
live_stream = true
schedule = true
webhook = "http://app/replies"
""")


@dataclass
class Run:
    faults: list  # what was found broken
    digest: str  # of everything that was stored and done
    seen: Counter  # what happened, to show that the seeds reach it


def simulate(seed, protocol=None, store=MemoryStore):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(World(seed, protocol, store).run())


class _Errors(logging.Handler):
    def __init__(self, faults):
        super().__init__(logging.ERROR)
        self.emit = lambda record: faults.append(f"logged: {self.format(record)}")


class World:
    settings, checks = SETTINGS, CHECKS
    kinds = ("message", "message", "message", "signal")  # Each event draws one.

    def __init__(self, seed, protocol, store):
        self.random = Random(seed)
        self.faults, self.seen = [], Counter()
        self.network = Network(self.random, self.random.choice((0, 0.01, 0.05)))
        self.store = store(self.now, LEASE, self._notify)
        self.staff = Staff(self.store, self.random, self.seen)
        self.app = App(self.network, Intents(self.store, self.faults).sending, self.now)
        self.buttons = Buttons(self)
        self.model = Model(self.network, self.now, self.faults, protocol)
        self.bus = LossyBus(self.network)
        self.waker = Waker(self.bus)
        self.streamed = {}
        self.accepted = []
        self.poisoned = set()  # the ids of the events that the host refuses
        self.messages = []  # the owner, the time and the ids of each that a person wrote
        self.cancels = []  # each with the session, and the newest event that it could mean
        self._listeners = []
        self._remote = RemoteStore(self.store, self.network, self._listeners)
        self._runners = []  # those that are alive
        self._processes = []
        self._waking = []

    def now(self):
        return START + timedelta(seconds=asyncio.get_running_loop().time())

    async def run(self):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.faults.append(f"unhandled: {context}"))
        logger = logging.getLogger("newt_runner")
        logger.handlers, logger.propagate = [_Errors(self.faults)], False
        logger.setLevel(logging.ERROR)
        try:
            await self._live()
            self.faults += [fault for check in self.checks for fault in check(self)]
            return Run(list(self.faults), self._digest(), self._tally())
        finally:
            await self._end_every_process()
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.NOTSET)

    async def _live(self):
        random, feeds = self.random, Feeds(self._remote, self.bus, queued_frames=8)
        sessions = random.sample(SESSIONS, random.choice((1, 1, 2)))
        self._start_runner()
        self._start_runner()
        for n in range(random.randint(2, 6)):
            outside(random.uniform(0, STORMY_SECONDS), self._post, random.choice(sessions), f"e{n}")
        for _ in range(random.randint(0, 5)):
            outside(random.uniform(0, STORMY_SECONDS), self._strike, random.choice(sessions))
        for _ in range(random.choice((0, random.randint(2, 12)))):
            outside(random.uniform(0, STORMY_SECONDS), self.staff.act, random.choice(sessions))
        async with feeds.watching(), self.waker.watching():
            readers = [asyncio.create_task(self._read(feeds, session)) for session in sessions]
            await asyncio.sleep(STORMY_SECONDS + 1)
            self.network.trouble = 0
            await self._until_settled()
            if random.random() < 0.5:  # Few events die early enough for the staff to find them in the storm.
                self.staff.retry(random.choice(sessions))
                await self._until_settled()
            self.model.calm = True
            for session in sessions:
                self._accept(session, Event("ordinary", ORDINARY))
            await self._until_settled()
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)

    async def _until_settled(self):
        for _ in range(600):
            if self._settled():
                return
            await asyncio.sleep(1)

    def _settled(self):
        busy = any(s.open or s.journal or s.owned or s.webhooks for s in self.store.sessions.values())
        behind = any(
            (s := self.store.find(*name)) and s.live_seq > (seen[-1][0] if seen else 0)
            for name, seen in self.streamed.items()
        )
        return not (busy or behind or any(process.frozen for process, _ in self._runners))

    async def _end_every_process(self):
        self.network.store_down = True
        for process in self._processes:
            process.fuse = None
            process.thaw()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _notify(self, owned):
        for queue in self._listeners:
            if not self.network.unlucky(4):
                outside(self.network.latency(), queue.put_nowait, owned)

    def _start_runner(self):
        random = Random(self.random.random())
        runner = build_runner(
            self.settings,
            self._remote,
            self.bus,
            self.model,
            self.app,
            self.app,
            random,
            b"secret",
            NoFiles(),
        )
        self._processes.append(process := Process(len(self._processes)))
        self._runners.append((process, runner))
        process.spawn(runner.run())
        process.spawn(Webhooks(["rich"], self._remote, self.app).run())

    def _post(self, session, event_id):
        random = self.random
        words = ["blah " * random.choice((0, 0, 0, 300, 3000))]
        if random.random() < 0.05:
            words.insert(random.randint(0, 1), POISON)
            self.poisoned.add(event_id)
        event = Event(
            event_id,
            f"{mark(*session)} {' '.join(words)} the end of {event_id}",
            kind=random.choice(self.kinds),
            policy=random.choice(("steer", "steer", "queue", "collect")),
            priority=random.choice(("interactive", "interactive", "background")),
            deliver_at=self.now() + timedelta(seconds=1) if random.random() < 0.1 else None,
        )
        self._accept(session, event)
        if random.random() < 0.1 and self.now() < START + timedelta(seconds=STORMY_SECONDS):
            outside(random.random(), self._post, session, event_id)  # the app never saw its 202

    def _accept(self, session, event):
        s, new = self.store.accept(*session, event)
        self.accepted.append((s, event.id))
        if new:
            self.bus.send(live_subject(s.id), Frames(s.live_seq, (s.frames[-1],)).pack())
            if not s.owned:
                self._waking.append(asyncio.create_task(self.waker.wake_one()))
            if event.kind == "message" and not event.deliver_at:
                self.messages.append((mark(*session), self.now(), (s.id, event.id)))

    async def _read(self, feeds, session):
        """A reader that sometimes reconnects, with its cursor."""
        seen = self.streamed[session] = []
        while True:
            try:
                feed = feeds.follow(session, seen[-1][0] if seen else 0)
                async for batch in feed:
                    seen += [(seq, line) for seq, line in batch if seq is not None]
                    if self.network.unlucky():
                        await feed.aclose()
            except Unavailable:
                pass
            await asyncio.sleep(0.1)

    # Faults

    def _strike(self, session):
        random = self.random
        kinds = (
            ("crash",) * 3 + ("pause",) * 3 + ("stop", "store_down", "app_down", "deploy", "cancel", "delete")
        )
        match kind := random.choice(kinds):
            case "crash" | "pause":
                process, _ = entry = random.choice(self._runners)
                process.fuse = (random.randint(0, 60), lambda: self._freeze(entry, kind))
                return
            case "stop":
                self._runners.pop(random.randrange(len(self._runners)))[1].stop()
                self._start_runner()
            case "store_down":
                self.network.store_down = True
                outside(random.uniform(0, 2 * LEASE), setattr, self.network, "store_down", False)
            case "app_down":
                self.app.down = True
                outside(random.uniform(0, 2 * LEASE), setattr, self.app, "down", False)
            case "deploy":
                self.app.version += 1
            case "cancel":
                if not self.store.cancel(*session):
                    return
                s = self.store.find(*session)
                self.cancels.append((s, s.last_event))
            case "delete" if not self.store.delete(*session, force=random.random() < 0.5):
                return
        self.seen[kind] += 1

    def _freeze(self, entry, kind):
        process, _ = entry
        process.frozen = True
        self.seen[kind] += 1
        if kind == "pause":
            outside(self.random.uniform(0.5, 2.5) * LEASE, process.thaw)
        elif entry in self._runners:
            self._runners.remove(entry)
            outside(0, self._start_runner)

    # What happened

    def _digest(self):
        sessions = (*self.store.deleted, *self.store.sessions.values())
        stored = [(s.frames, [commit.block for commit in s.history]) for s in sessions]
        return hashlib.sha256(
            encode((stored, self.app.effects, self.app.webhooks, list(self.streamed.values())))
        ).hexdigest()

    def _tally(self):
        for s in self.store.sessions.values():
            for commit in s.commits:
                self.seen.update(call.status for call in commit.record.tool_calls)
                self.seen[commit.record.code or ("compacted" if commit.checkpoint else "completed")] += 1
                self.seen["timer"] += len(commit.timers)
                self.seen["dead"] += len(commit.dead)
        self.seen["webhook"] += len(self.app.webhooks)
        self.seen.update(effect.tool for effect in self.app.effects)
        return self.seen
