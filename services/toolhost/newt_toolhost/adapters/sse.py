"""Server-sent events, with what it takes to resume them and a bound on their size."""

from codecs import BOM_UTF8

from newt_toolhost.adapters.jsonrpc import too_large


class EventStream:
    def __init__(self, limit: int) -> None:
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Forget the event that a lost connection cut short."""
        self._line = bytearray()
        self._data = bytearray()
        self._id = self.last_id
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that the chunk completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._line += text
            if len(self._line) + len(self._data) > self._limit:
                raise too_large(self._limit)
            if len(text) == len(piece):
                break
            if self._line:
                self._field(self._line)
                self._line = bytearray()
                continue
            if data := self._data.strip():
                events.append(bytes(data))
            self._data = bytearray()
            self.last_id = self._id
        return events

    def _field(self, line: bytearray) -> None:
        name, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"id":
            self._id = value.decode(errors="replace")
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = float(value) / 1000
