"""Logging to standard error. Only the start of a record reaches the left margin, so none can be forged."""

import logging
import time

_OURS = ("newt_cli", "newt_gateway", "newt_provider_client", "newt_runner", "newt_toolhost", "newtinfra")


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        lines = [f"{moment}.{int(record.msecs):03}Z {record.levelname} {record.name}: {record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n    ".join(map(printable, lines))


def configure_logging(level: int = logging.INFO) -> None:
    """`level` is for newt's own loggers. Below WARNING, libraries log URLs and whole messages."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level)
