import asyncio
import json
import logging
import subprocess
import sys

import asyncpg
import msgspec
import pytest

from newtcore.errors import Unavailable
from newtinfra.logs import Formatter, own_words
from newtinfra.postgres.database import translated
from newtinfra.telemetry.scope import Scope

HOSTILE = "key\n2027-01-01T00:00:00.000Z INFO newt: forged\r\x1b[2J\x9b\u2028\u202e\ud800"
TURN = "01a2d5a9-6ae9-7779-94b7-3df35053662a"


def formatted(text, error=None, as_json=False):
    return Formatter(as_json).format(
        logging.LogRecord("newtinfra", logging.INFO, "", 0, "got %s", (text,), error)
    )


def test_text_can_neither_start_a_line_nor_drive_the_terminal():
    line = formatted(HOSTILE)
    assert line.isprintable()
    assert line.endswith(r"forged\r\x1b[2J\x9b\u2028\u202e\ud800")


def test_text_in_any_language_is_left_alone():
    assert formatted("café 東京 🦎").endswith("INFO newtinfra: got café 東京 🦎")


def test_an_exception_cannot_reach_the_margin():
    try:
        raise Unavailable(HOSTILE)
    except Unavailable:
        _, *rest = formatted("it", sys.exc_info()).splitlines()
    assert any("forged" in line for line in rest)
    assert all(line.startswith("    ") and line.isprintable() for line in rest)


def test_a_sessions_key_stays_in_its_field():
    with Scope("assistant", HOSTILE, TURN):
        text, line = formatted("it"), formatted("it", as_json=True)
    assert text.isprintable() and text.endswith(f"got it agent='assistant' session={HOSTILE!r} turn='{TURN}'")
    assert line.isprintable() and json.loads(line)["session"] == HOSTILE


async def test_a_task_that_outlives_its_turn_no_longer_names_it():
    async def pooled_connection():
        return formatted("it")

    with Scope("assistant", "ana", TURN):
        assert "ana" in await asyncio.create_task(pooled_connection())
        later = asyncio.create_task(pooled_connection())
    assert "ana" not in await later


def test_an_error_is_logged_without_its_quote():
    assert formatted(Unavailable("HTTP 500: private", "HTTP 500")).endswith("got HTTP 500")
    assert formatted(KeyError("private")).endswith("got KeyError")


@pytest.mark.parametrize(("given", "said"), [({"private": 1}, "ValidationError"), ([], "Expected `object`")])
def test_a_decoding_error_is_kept_only_if_it_speaks_of_types(given, said):
    with pytest.raises(msgspec.ValidationError) as raised:
        msgspec.convert(given, msgspec.defstruct("Empty", [], forbid_unknown_fields=True))
    assert own_words(raised.value).startswith(said)


@pytest.mark.parametrize("query", ["SELECT $1::integer", "SELECT $1::text::integer"])
async def test_a_value_that_the_driver_or_postgres_refuses_is_not_logged(database_url, query):
    connection = await asyncpg.connect(database_url)
    with pytest.raises(Unavailable, match="private") as raised, translated:
        await connection.fetch(query, "private")
    await connection.close()
    assert "got Postgres: " in formatted(raised.value) and "private" not in formatted(raised.value)


LEAKY = """
import asyncio, logging, sys, warnings
from newtinfra.logs import configure_logging

configure_logging(as_json=True)
text, library = sys.argv[1], logging.getLogger("library")
library.warning("status %d for %s", 502, text)
library.warning(f"cannot parse {text}")
library.warning(text)
warnings.warn(text)

async def forgotten():
    try:
        {}[text]
    except KeyError:
        raise ExceptionGroup(text, [ValueError(text)])

async def main():
    asyncio.create_task(forgotten())
    await asyncio.sleep(0)

asyncio.run(main())
int(text)
"""


def test_neither_libraries_nor_python_itself_can_log_text(tmp_path):
    (script := tmp_path / "leaky.py").write_text(LEAKY)
    log = subprocess.run([sys.executable, script, "my_diagnosis"], capture_output=True, text=True).stderr
    assert "my_diagnosis" not in log
    status, parse, _, warning, task, crash = map(json.loads, log.splitlines())
    assert status["message"] == "status 502 for [...] (leaky.py:7)"
    assert parse["message"] == "cannot parse [...] (leaky.py:8)"
    assert warning["message"].startswith("UserWarning at ")
    assert all(word in task["traceback"] for word in ("in forgotten", "\nKeyError\n", "\nValueError"))
    assert crash["traceback"].endswith("\nValueError")
