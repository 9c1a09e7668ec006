"""Server-sent events. All three protocols name an event inside its data, so only data is kept."""

from codecs import BOM_UTF8

from newtcore.codec import repair


class EventStream:
    def __init__(self) -> None:
        self._partial: list[bytes] = []  # of a line that has not ended
        self._data: list[bytes] = []  # of an event that has not ended
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes, with NUL and lone surrogates replaced."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            self._partial.append(chunk)
            return []
        lines = b"".join((*self._partial, chunk[:end]))
        self._partial = [chunk[end:]] if end < len(chunk) else []
        events = []
        data = self._data
        for line in repair(lines.removeprefix(BOM_UTF8)).splitlines():
            if not line:
                if data:
                    if event := b"\n".join(data).strip():
                        events.append(event)
                    data.clear()
            elif line.startswith(b"data:"):
                data.append(line[5:])
        return events

    def close(self) -> list[bytes]:
        """Some hosts leave out the blank line after their last event."""
        return self.feed(b"\n\n")
