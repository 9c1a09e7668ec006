import logging
import sys

from newtinfra.logs import Formatter

HOSTILE = "key\n2027-01-01T00:00:00.000Z INFO newt: forged\r\x1b[2J\x9b\u2028\u202e\ud800"


def formatted(text, error=None):
    return Formatter().format(logging.LogRecord("newt", logging.INFO, "", 0, "got %s", (text,), error))


def test_text_can_neither_start_a_line_nor_drive_the_terminal():
    line = formatted(HOSTILE)
    assert line.isprintable()
    assert line.endswith(r"forged\r\x1b[2J\x9b\u2028\u202e\ud800")


def test_text_in_any_language_is_left_alone():
    assert formatted("café 東京 🦎").endswith("INFO newt: got café 東京 🦎")


def test_an_exception_cannot_reach_the_margin():
    try:
        raise ValueError(HOSTILE)
    except ValueError:
        _, *rest = formatted("it", sys.exc_info()).splitlines()
    assert any("forged" in line for line in rest)
    assert all(line.startswith("    ") and line.isprintable() for line in rest)
