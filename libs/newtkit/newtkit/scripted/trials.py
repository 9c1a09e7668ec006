"""After a refusal, newt sends trials to find its cause. This module answers them in place of the script."""

from newtkit.scripted.script import Failure, Reply
from newtkit.scripted.seen import Seen


class Trials:
    """This answers trials as a host would if it objects to the last message of the refused request."""

    def __init__(self) -> None:
        self._refused: tuple[str, Reply | Failure] | None = None

    def note(self, seen: Seen, answer: object) -> None:
        if isinstance(answer, Failure) or (isinstance(answer, Reply) and answer.stop == "refused"):
            self._refused = seen.last_user_text.rpartition("\n")[2], answer

    def answer(self, seen: Seen) -> Reply | Failure:
        if self._refused and self._refused[0] in seen.text:
            return self._refused[1]
        return Reply("ok")
