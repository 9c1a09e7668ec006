"""Separate a leading `<think>` block from a reply's text. Hosts with no reasoning parser leave it there."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkFilter:
    """This takes a reply's text in any pieces, and gives back only what follows its leading blocks."""

    def __init__(self) -> None:
        self._held = ""  # This text is held back because it may be the start of a tag.
        self._blank: list[str] = []
        self._inside = False
        self._thought = False
        self._speaking = False

    def feed(self, delta: str) -> str:
        if self._speaking:
            return delta
        text, at = self._held + delta, 0
        while True:
            if self._inside:
                if (end := text.find(_CLOSE, at)) < 0:
                    self._held = text[max(at, len(text) - len(_CLOSE)) :]
                    return ""
                self._inside, at = False, end + len(_CLOSE)
            start = at
            while at < len(text) and text[at].isspace():
                at += 1
            if not self._thought:
                self._blank.append(text[start:at])
            if not text.startswith(_OPEN, at):
                break
            self._inside = self._thought = True
            self._blank.clear()
            at += len(_OPEN)
        self._held = text[at:]
        if _OPEN.startswith(self._held):
            return ""
        self._speaking = True
        return self.close()

    def close(self) -> str:
        """Return the text that was held back. A block that was never closed is reasoning to its end."""
        rest = "" if self._inside else "".join(self._blank) + self._held
        self._held, self._blank = "", []
        return rest


def without_thoughts(text: str) -> str:
    spoken = ThinkFilter()
    return spoken.feed(text) + spoken.close()
