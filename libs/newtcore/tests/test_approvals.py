import pytest
from msgspec.structs import replace

from newtapi.files import File
from newtcore.ports.model import ModelReply
from newtcore.ports.tools import Input, InputRequired
from newtcore.prompt.prefix import Options
from newtcore.session.events import Answer
from newtcore.session.questions import Question
from newtcore.session.state import SessionState
from newtcore.turn.abandoned import with_calls_listed
from newtcore.turn.actions import Fail, MarkAsked, ReadFile
from newtcore.turn.journal import Asked, Intended, Replied, Returned, Steered
from newtcore.turn.machine import Turn
from support.turns import NOW, Played, arrival, call

ASKS = {"pay": {"status": "question", "question": InputRequired({"sure": {}}, "exact")}}
YES = {"sure": {"confirm": True}}
NO = {"sure": "decline"}
OPEN = SessionState((Question("q", "pay", {"amount": 5}, {"sure": {}}, "exact", asked_after=10),))


def pay(answers=YES, amount=5):
    return call("pay", amount=amount, _input={"answers": answers, "state": "garbled"})


def sent(played, *calls, **how):
    played.ran.clear()
    played.step(*calls, **how)
    return played.calls[0].answer.input if ["pay"] in played.ran else None


def test_an_answer_goes_with_the_exact_state_and_only_once():
    played = Played(arrival(11), state=OPEN)
    assert sent(played, pay()) == Input(YES, "exact")
    assert played.calls[0].arguments == {"amount": 5}
    assert sent(played, pay()) is None
    assert played.end().commit.state.questions == ()


def test_two_calls_of_one_step_cannot_share_an_answer():
    played = Played(arrival(11), state=OPEN)
    played.step(pay(), pay())
    assert [each.answer is not None for each in played.calls] == [True, False]


@pytest.mark.parametrize(
    "event", [arrival(10), arrival(11, priority="background"), arrival(11, deliver_at=NOW)], ids=str
)
def test_only_a_later_interactive_event_can_be_the_answer(event):
    played = Played(event, state=OPEN)
    assert sent(played, pay()) is None
    assert "Ask them" in played.told[0]
    assert sent(played, pay(NO)) == Input(NO, "exact")


@pytest.mark.parametrize("attempt", [pay(amount=500), pay({"other": {}}), pay({"sure": True}), pay({})])
def test_an_answer_fits_only_its_own_question(attempt):
    assert sent(Played(arrival(11), state=OPEN), attempt) is None


def test_within_a_turn_an_answer_counts_only_after_the_person_was_sent_something():
    played = Played()
    played.step(call("pay", amount=5), results=ASKS)
    played.apply(Steered((arrival(2),)))
    assert sent(played, pay()) is None
    assert played.step(call("send")) == MarkAsked()
    played.apply(Asked(last_event=3), Steered((arrival(3),)))
    assert sent(played, pay()) is None
    played.apply(Steered((arrival(4),)))
    assert sent(played, pay()) == Input(YES, "exact")


def test_an_answer_that_was_held_back_can_still_be_sent():
    played = Played(arrival(11), state=OPEN)
    assert sent(played, pay(), steer_waiting=True) is None
    assert sent(played, pay()) == Input(YES, "exact")


def test_an_answer_of_unknown_outcome_is_replayed_under_its_key():
    played = Played(arrival(11), state=OPEN)
    sent(played, pay(), results={"pay": {"status": "unknown"}})
    key = played.calls[0].key
    assert sent(played, pay()) == Input(YES, "exact")
    assert played.calls[0].key == key


def test_in_app_mode_only_the_applications_answer_counts():
    options = Options(approvals="app")
    assert sent(Played(arrival(11), state=OPEN, options=options), pay()) is None
    clicked = Played(arrival(11, answer=Answer("q", YES)), state=OPEN, options=options)
    [call] = clicked.advance().calls
    assert (call.arguments, call.answer.input) == ({"amount": 5}, Input(YES, "exact"))


def test_a_turn_of_format_1_still_sends_the_apis_answer_with_the_models_call():
    played = Played(arrival(11, answer=Answer("q", YES)), state=OPEN)
    played.turn = Turn("ana", played.turn.prefix, played.turn.history, replace(played.opened, format=1))
    assert sent(played, call("pay", amount=5)) == Input(YES, "exact")


def test_a_question_past_the_limit_is_refused_and_none_is_forgotten():
    many = SessionState(tuple(Question(str(n), "pay", {"amount": n}, {"sure": {}}) for n in range(20)))
    played = Played(state=many)
    played.step(call("pay", amount=99), results=ASKS)
    assert "already open" in played.told[0] and played.end().commit.state.questions == many.questions


def test_a_button_for_another_question_answers_nothing():
    assert sent(Played(arrival(11, answer=Answer("other", YES)), state=OPEN), pay()) is None


def test_a_no_is_never_replayed_as_the_yes_before_it():
    played = Played(arrival(11), state=OPEN)
    sent(played, pay(), results={"pay": {"status": "unknown"}})
    assert sent(played, pay(NO)) is None


def test_a_reply_unlocks_a_question_only_in_its_own_turn():
    state = Played(arrival(11, "No. Never."), state=OPEN).end().commit.state
    assert sent(Played(arrival(12, priority="background"), state=state), pay()) is None


def test_a_question_from_a_read_stops_the_step_until_the_model_has_seen_it():
    played = Played()
    played.step(call("lookup"), call("send"), call("end_turn"), results={"lookup": ASKS["pay"]})
    assert played.ran == [["lookup"]]


def test_a_question_that_is_asked_again_keeps_its_button():
    played = Played(arrival(11), state=OPEN)
    played.step(call("pay", amount=5), results=ASKS)
    assert sent(played, pay()) is None
    assert [question.id for question in played.end().commit.state.questions] == ["q"]


@pytest.mark.parametrize("relayed", [False, True], ids=["pressed", "relayed"])
def test_a_turn_that_cannot_be_replayed_closes_only_the_question_whose_call_may_have_run(relayed):
    other = Question("other", "pay", {"amount": 900}, {"sure": {}})
    state = SessionState((other, *OPEN.questions))
    event = arrival(11, answer=None if relayed else Answer("q", YES))
    made = pay() if relayed else Played(event, state=state).advance().calls[0].asked
    journal = [*[Replied(ModelReply((made,)))] * relayed, Intended((made.id,))]
    lost = Played(event, state=state).end(Fail("internal", "broken")).commit

    commit = with_calls_listed(lost, journal, [event])

    assert (commit.state.questions, commit.questions) == ((other,), ("other",))
    assert b"pay: outcome unknown" in commit.block


def test_the_model_is_shown_a_file_that_an_approved_call_returns():
    played = Played(arrival(11, answer=Answer("q", YES)), state=OPEN)
    receipt = File("f1", "receipt.pdf", "application/pdf", 10)
    played.apply(Returned(played.advance().calls[0].id, "ok", "Paid.", files=(receipt,)))
    assert played.advance() == ReadFile(receipt)
