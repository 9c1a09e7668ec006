"""`Runner` claims the sessions that are due, runs each in a task, and gives them back at shutdown."""

import asyncio
import hmac
import logging
from collections.abc import Callable
from random import Random

from msgspec.structs import replace

from newt_runner.admission import Admission, fills_a_limit
from newt_runner.context.contexts import Contexts
from newt_runner.context.sources import McpSource, ProviderSource, Source
from newt_runner.files.converter import Converter
from newt_runner.inbox import Leaving
from newt_runner.leased_session import Dependencies, LeasedSession
from newt_runner.telemetry import announce
from newt_runner.unreadable import only_readable
from newtcore.errors import Unavailable
from newtcore.ports.context import ContextProviders
from newtcore.ports.files import FileStore
from newtcore.ports.live import Bus
from newtcore.ports.model import Models
from newtcore.ports.store import Lease, Store, Write
from newtcore.ports.tools import Toolhost
from newtcore.prompt.prefix import Options
from newtcore.turn.journal import Replied
from newtinfra.bus.wakeups import Wakeups, wake_all
from newtinfra.settings import Settings

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_SPARE = 2  # A woken runner claims this many extra sessions, to pick up those for which no wake-up came.
_OTHERS_SECONDS = 0.1  # Other runners get this long to claim their shares, before this one takes the rest.
_HANDOVER_SECONDS = 2
_STANDBY_SECONDS = 3  # This is several sweeps, so that any healthy runner with room claims first.


class Runner:
    def __init__(self, deps: Dependencies) -> None:
        # It is called after a commit that queued a webhook.
        self.on_webhook: Callable[[], None] = lambda: None
        self.standby = False
        self._deps = deps
        self._admission = Admission(list(deps.settings.agents), deps.settings.runner.max_sessions)
        self._sessions: dict[asyncio.Task[None], LeasedSession] = {}
        self._by_session: dict[int, LeasedSession] = {}
        self._lost_to_outage: list[Lease] = []
        self._should_claim = asyncio.Event()
        self._wakeups = Wakeups(deps.bus, self._should_claim.set)
        self._stopping = False

    async def run(self) -> None:
        """Claim and run sessions until `stop` is called and every turn is handed back."""
        listener = asyncio.create_task(self._listen())
        try:
            async with self._wakeups.listening():
                await self._claim_due()
            drain = self._deps.settings.runner.drain_seconds
            for how, seconds in ((Leaving.GENTLY, drain), (Leaving.NOW, _HANDOVER_SECONDS)):
                for session in self._sessions.values():
                    session.inbox.leave(how)
                if self._sessions:
                    await asyncio.wait(self._sessions, timeout=seconds)
        finally:
            for task in (listener, *self._sessions):
                task.cancel()
            for contexts in self._deps.contexts.values():
                contexts.close()
            await asyncio.gather(listener, *self._sessions, return_exceptions=True)

    def stop(self) -> None:
        self._stopping = True
        self._should_claim.set()

    def set_standby(self, standby: bool) -> None:
        """On standby, this runner claims only the sessions that no other has claimed for a while."""
        self.standby = standby
        self._should_claim.set()

    def hand_over(self) -> None:
        """Leave the running turns to other runners, once their calls that cannot be repeated have ended."""
        for session in self._sessions.values():
            session.inbox.leave(max(session.inbox.leaving, Leaving.GENTLY))

    async def _listen(self) -> None:
        async for hints in self._deps.store.wakeups():
            for hint in hints:  # A hint names an agent to retry, or a session whose inbox has changed.
                if isinstance(hint, str):
                    self._admission.end_throttle(hint)
                    self._should_claim.set()
                elif session := self._by_session.get(hint):
                    session.inbox.refresh()
            if not hints:
                self._should_claim.set()

    @property
    def _takes_any(self) -> bool:
        """Return True if this runner claims without restriction: it is not stopping, on standby or full."""
        return not (self._stopping or self.standby or self._admission.at_limit)

    async def _claim_due(self) -> None:
        """Claim at each wake-up, and each second for timers, retries and the turns of dead runners."""
        loop, reachable = asyncio.get_running_loop(), True
        sweep_at = loop.time()
        while await self._wait_for_work(sweep_at):
            woken, began = self._wakeups.take(), loop.time()
            # A woken runner claims about one session for each wake-up that it got. Otherwise the quickest
            # runner would take a whole burst.
            sharing = woken and self._takes_any and began < sweep_at
            share = sum(map(len, woken.values())) + _SPARE if sharing else None
            earlier, sweep_at = sweep_at, began + _SWEEP_SECONDS  # Any claim does a sweep's work.
            try:
                claimed = await self._claim(share)
            except Unavailable as error:
                if reachable:
                    log.warning("cannot claim sessions: %s", error)
                reachable = False
                continue
            reachable = True
            if claimed == share:
                sweep_at = min(earlier, loop.time() + _OTHERS_SECONDS)
            if self._takes_any:
                await self._wakeups.confirm(woken)

    async def _wait_for_work(self, sweep_at: float) -> bool:
        """Wait until there is a reason to claim. Return False if this runner is to stop."""
        sweep = asyncio.get_running_loop().call_at(sweep_at, self._should_claim.set)
        await self._should_claim.wait()
        sweep.cancel()
        self._should_claim.clear()
        return not self._stopping

    async def _claim(self, share: int | None) -> int:
        """Start the turns of due sessions, and return how many were claimed."""
        await self._give_back()  # This comes first, or our own claim would count these leases as deaths.
        asked_at = asyncio.get_running_loop().time()
        if (limits := self._admission.limits(asked_at)) is None:
            return 0
        room = limits.total
        limits = replace(
            limits, total=min(room, share or room), waited_seconds=_STANDBY_SECONDS * self.standby
        )
        claims = await self._deps.store.claim(limits)
        for claim in await only_readable(self._deps.store, claims):
            self._admission.started(claim, asked_at)
            session = self._by_session[claim.lease.session_id] = LeasedSession(self._deps, claim)
            self._sessions[asyncio.create_task(self._run_session(session, asked_at))] = session
        if len(claims) == room or (claims and (self._admission.at_limit or fills_a_limit(claims, limits))):
            self._should_claim.set()
        return len(claims)

    async def _give_back(self) -> None:
        if leases := self._lost_to_outage[:]:
            left = await self._deps.store.give_back(leases)
            self._lost_to_outage[: len(leases)] = left  # More may have been added meanwhile.

    async def _run_session(self, session: LeasedSession, claimed_at: float) -> None:
        release, session_id = None, session.claim.lease.session_id

        def advanced(write: Write) -> None:
            replied = any(isinstance(entry, Replied) for entry in write.entries)
            if self._admission.advanced(session.claim) | (
                replied and self._admission.answered(session.claim)
            ):
                self._should_claim.set()

        try:
            release = await session.run(claimed_at, advanced)
            if release and release.commit and release.commit.webhook:
                self.on_webhook()
            if session.left_due:
                self._should_claim.set()
                if not self._takes_any:
                    await wake_all(self._deps.bus)
            if session.lost_to_outage:
                self._lost_to_outage.append(session.claim.lease)
                self._should_claim.set()
        finally:
            if self._admission.at_limit:
                self._should_claim.set()
            self._admission.ended(session.claim, release, asyncio.get_running_loop().time())
            if self._by_session.get(session_id) is session:  # We may hold the session's next lease already.
                del self._by_session[session_id]
            if task := asyncio.current_task():
                del self._sessions[task]


def build_runner(
    settings: Settings,
    store: Store,
    bus: Bus,
    models: Models,
    providers: ContextProviders,
    toolhost: Toolhost,
    random: Random,
    pseudonym_secret: bytes,
    files: FileStore,
) -> Runner:
    announce(settings)
    contexts = {}
    for name, agent in settings.agents.items():
        source: Source = ProviderSource(name, providers, toolhost)
        if agent.mcp and agent.model:
            source = McpSource(name, agent.mcp, agent.model, toolhost)
        options = Options(
            text_is_delivered=agent.live_stream or agent.webhook is not None,
            timers=agent.schedule,
            delegates=agent.delegates,
            builtin_tools=agent.builtin_tools,
            approvals=agent.approvals,
            result_chars=settings.limits.result_chars,
            pseudonym_key=hmac.digest(pseudonym_secret, name.encode(), "sha256"),
        )
        contexts[name] = Contexts(name, source, options, settings.models, store, toolhost)
    converter = Converter(files, settings.runner.file_converters)
    return Runner(Dependencies(settings, store, bus, models, toolhost, contexts, random, converter))
