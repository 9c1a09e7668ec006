"""`Admission` limits the sessions that a runner claims, so that no agent, tenant or lane starves another."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from newtcore.ports.store import SUSPECT_DEATHS, Claim, ClaimLimits, Lease, Release

_AT_ONCE = 256  # One claim takes at most this many, since it loads their histories and locks their rows.
# After this many of an agent's sessions have failed in a row, the agent is throttled: only this many of its
# sessions start each second, as probes.
_PROBES = 3
_PROBE_PAUSE_SECONDS = 1


class _Share(NamedTuple):
    running: int
    weight: float


def fills_a_limit(claims: Sequence[Claim], limits: ClaimLimits) -> bool:
    """Return True if the claims took all the room that was offered to background work or to an agent.

    More sessions may then be due, and turns that ended during the claim may have made room for them.
    """
    by_agent = Counter(claim.agent for claim in claims)
    return 0 < limits.background <= sum(claim.background for claim in claims) or any(
        count >= limits.agents[agent][1] - limits.reserved for agent, count in by_agent.items()
    )


class Admission:
    def __init__(self, agents: Collection[str], slots: int) -> None:
        self._agents = agents
        self._slots = slots
        self._background_slots = max(slots - max(slots // 4, 1), 1)
        self._agent_slots = slots if len(agents) == 1 else max(slots - max(slots // 8, 1), 1)
        self._reserved = slots // 8
        self._running: Counter[str] = Counter()
        self._tenants: dict[str, dict[str, _Share]] = {agent: {} for agent in agents}
        self._background = 0
        self._suspects: set[Lease] = set()
        # These sessions of each agent have failed since its last good turn.
        self._failing: dict[str, set[int]] = {agent: set() for agent in agents}
        # This maps each probe's session to the time until which it counts against the throttle.
        self._probes: dict[str, dict[int, float]] = {agent: {} for agent in agents}

    def limits(self, now: float) -> ClaimLimits | None:
        free = min(self._slots - self._running.total(), _AT_ONCE)
        agents = {
            name: (self._running[name], room) for name in self._agents if (room := self._room(name, now)) > 0
        }
        if free <= 0 or not agents:
            return None
        return ClaimLimits(
            free,
            min(free, self._background_slots - self._background),
            1 - len(self._suspects),
            agents,
            tuple(filter(self._is_down, agents)),
            tenants={name: self._running_by_tenant(name) for name in agents},
            reserved=self._reserved,
        )

    def _running_by_tenant(self, agent: str) -> dict[str, int]:
        shares = sorted(self._tenants[agent].items(), key=lambda each: each[1].running / each[1].weight)
        return {tenant: share.running for tenant, share in shares}

    @property
    def at_limit(self) -> bool:
        """Return True if a limit is reached, so that a due session may be waiting for a turn here to end."""
        return (
            self._running.total() >= self._agent_slots - self._reserved
            or self._background >= self._background_slots
            or bool(self._suspects)
            or any(map(self._is_down, self._agents))
        )

    def _is_down(self, agent: str) -> bool:
        return len(self._failing[agent]) >= _PROBES

    def _room(self, agent: str, now: float) -> int:
        room = self._agent_slots - self._running[agent]
        if not self._is_down(agent):
            return room
        probes = self._probes[agent] = {probe: end for probe, end in self._probes[agent].items() if end > now}
        return min(room, _PROBES - len(probes))

    def started(self, claim: Claim, now: float) -> None:
        self._count(claim, 1)
        if claim.deaths >= SUSPECT_DEATHS:
            self._suspects.add(claim.lease)
        if self._is_down(claim.agent):
            # A probe counts for one second, and not until its turn ends, so that a slow tool or model does
            # not hold up the next probes.
            self._probes[claim.agent][claim.lease.session_id] = now + _PROBE_PAUSE_SECONDS

    def answered(self, claim: Claim) -> bool:
        """End the agent's throttle, since its app and model have answered. Return True if it had one."""
        was_down = self._is_down(claim.agent)
        self.end_throttle(claim.agent)
        return was_down

    def end_throttle(self, agent: str) -> None:
        if agent in self._failing:  # A gateway may know an agent that this runner does not.
            self._failing[agent].clear()
            self._probes[agent].clear()

    def advanced(self, claim: Claim) -> bool:
        """Note that the turn has made progress, so that its session no longer counts as a suspect.

        Return True if it did count as one, because the runner may then claim another suspect.
        """
        suspected = claim.lease in self._suspects
        self._suspects.discard(claim.lease)
        return suspected

    def ended(self, claim: Claim, release: Release | None, now: float) -> None:
        self._count(claim, -1)
        self.advanced(claim)
        agent, session_id = claim.agent, claim.lease.session_id
        if session_id in self._probes[agent]:
            self._probes[agent][session_id] = now + _PROBE_PAUSE_SECONDS
        failed = release and release.wait_seconds and not (release.unreadable or release.over_budget)
        if failed and not self._is_down(agent):
            self._failing[agent].add(session_id)
        elif release and release.commit and release.error is None:
            self.answered(claim)

    def _count(self, claim: Claim, change: int) -> None:
        self._running[claim.agent] += change
        self._background += change * claim.background
        tenants, tenant = self._tenants[claim.agent], claim.tenant or ""
        if running := tenants.pop(tenant, _Share(0, 1)).running + change:
            tenants[tenant] = _Share(running, claim.weight)
