from types import SimpleNamespace

from newt_runner.admission import Admission
from newtcore.ports.store import Lease, Release

DOWN = Release(error="down", wait_seconds=2)


def claim(session_id, agent="a", background=False, deaths=0):
    lease = Lease(session_id, 1)
    return SimpleNamespace(
        lease=lease, agent=agent, background=background, deaths=deaths, tenant=None, weight=1
    )


def test_background_turns_leave_a_quarter_of_the_slots_free():
    for slots, background in ((16, 12), (2, 1), (1, 1)):
        assert Admission(["a"], slots).limits(0).background == background


def test_one_agent_cannot_take_every_slot_from_another():
    admission = Admission(["a", "b"], 8)
    for session_id in range(7):
        admission.started(claim(session_id), 0)
    limits = admission.limits(0)
    assert (limits.total, list(limits.agents)) == (1, ["b"])


def test_a_runner_takes_one_suspect_at_a_time_until_it_advances_or_ends():
    admission = Admission(["a"], 8)
    admission.started(suspect := claim(1, deaths=2), 0)
    assert admission.limits(0).suspects == 0
    assert admission.advanced(suspect)
    admission.started(another := claim(2, deaths=2), 0)
    admission.ended(suspect, None, 0)
    assert admission.limits(0).suspects == 0
    admission.ended(another, None, 0)
    assert admission.limits(0).suspects == 1


def test_an_agent_that_is_down_is_probed_by_a_few_sessions_until_one_gets_through():
    admission = Admission(["a", "b"], 64)

    def run(session_id, release, now):
        admission.started(claim(session_id), now)
        admission.ended(claim(session_id), release, now)

    for _ in range(5):
        run(1, DOWN, 0)  # one session's own trouble says nothing about the app
    assert admission.limits(0).agents["a"] == (0, 56)
    for session_id in range(2, 7):
        run(session_id, DOWN, 0)
    assert list(admission.limits(0.5).agents) == ["b"]
    assert admission.limits(1.5).agents["a"] == (0, 3)
    run(7, Release(commit=object()), 1.5)
    assert admission.limits(1.5).agents["a"] == (0, 56)


def test_slow_probes_hold_nobody_up_and_an_answer_of_the_model_ends_the_probing():
    admission = Admission(["a"], 64)
    for session_id in range(3):
        admission.started(claim(session_id), 0)
        admission.ended(claim(session_id), DOWN, 0)
    for session_id in range(3):
        admission.started(claim(session_id), 2)

    assert admission.limits(2.5) is None
    assert admission.limits(3.5).agents["a"] == (3, 3)
    assert admission.answered(claim(0))
    assert admission.limits(3.5).agents["a"] == (3, 61)


def test_a_retry_ends_the_throttle_on_a_failing_agent():
    admission = Admission(["a"], 100)
    for session_id in range(3):
        admission.started(claim(session_id), 0)
        admission.ended(claim(session_id), Release(wait_seconds=2), 0)
    admission.end_throttle("unknown")
    assert admission.limits(0).agents == {"a": (0, 3)}
    admission.end_throttle("a")
    assert admission.limits(0).agents == {"a": (0, 100)}
