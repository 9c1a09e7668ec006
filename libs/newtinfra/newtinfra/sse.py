"""`EventStream` parses server-sent events. It skips `event:` lines, since the data names the type too."""

import sys
from codecs import BOM_UTF8
from collections.abc import Callable


class EventTooLarge(Exception):
    pass


class EventStream:
    def __init__(self, limit: int = sys.maxsize, mend: Callable[[bytes], bytes] = bytes) -> None:
        """`limit` bounds one event's bytes. `mend` may rewrite whole lines before they are parsed."""
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self._limit, self._mend = limit, mend
        self.restart()

    def restart(self) -> None:
        """Forget the event that a lost connection cut short."""
        self._partial = bytearray()  # This holds a line that has not ended.
        self._data: list[bytes] = []  # These are the data lines of an event that has not ended.
        self._size = 0  # This is their size.
        self._id = self.last_id
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that the chunk completes."""
        data, size, limit = self._data, self._size, self._limit
        # Most chunks hold whole events of one line each, which need none of the bookkeeping below.
        between_events = not (data or self._partial or self._after_cr or self._id != self.last_id)
        if between_events and len(chunk) <= limit and chunk[:6] == b"data: " and chunk[-2:] == b"\n\n":
            events = self._mend(chunk)[6:-2].split(b"\n\ndata: ")
            if chunk.count(b"\n") == 2 * len(events) and b"\r" not in chunk:
                return list(filter(None, map(bytes.strip, events)))
        events = []
        for line in self._lines(chunk):
            if not line:
                if size > limit:
                    raise EventTooLarge
                if event := b"\n".join(data).strip():
                    events.append(event)
                data.clear()
                size = 0
                self.last_id = self._id
            elif line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
                size += len(line)
            elif line[0] in b"ir":  # This cheaply skips the `event` line that most events have.
                self._field(line)
        if size + len(self._partial) > limit:
            raise EventTooLarge
        self._size = size
        return events

    def close(self) -> list[bytes]:
        """End the last event, since some hosts leave out the blank line after it."""
        return self.feed(b"\n\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            self._partial += chunk
            return []
        lines = chunk
        if self._partial or end < len(chunk):
            lines = b"".join((self._partial, chunk[:end]))
            self._partial[:] = chunk[end:]
        return self._mend(lines.removeprefix(BOM_UTF8)).splitlines()

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"id":
            self._id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = float(value) / 1000
