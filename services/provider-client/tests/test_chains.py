"""Retries, fallback and timeouts."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web

from newt_provider_client.wire.errors import from_response, from_stream
from newtapi.content import Text
from newtcore.errors import Overflow, Rejected, Unavailable, Unreserved
from newtcore.prompt.messages import user_text
from newtkit.scripted import Failure, Reply, Rules, ScriptedModel
from support.clock import idle_clock
from support.provider_client import (
    ANTHROPIC,
    CHAT,
    PROTOCOLS,
    RESPONSES,
    Heard,
    answering,
    ask,
    chunk,
    in_order,
    open_models,
    route,
    scripted,
    serve,
    sse,
)

OK = Reply("ok")
PARTIAL = Reply("Half")
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@asynccontextmanager
async def chain(first, second=OK, **options):
    async with (
        ScriptedModel(lambda _: first) as main,
        ScriptedModel(lambda _: second) as spare,
        open_models(
            main=route(CHAT, main.base_url(CHAT), **options), spare=route(CHAT, spare.base_url(CHAT))
        ) as models,
    ):
        yield main, spare, models


@pytest.mark.parametrize(
    ("failure", "tries"),
    [
        *((Failure(status), 2) for status in (408, 409, 429, 500, 529)),
        (Failure(502, body="<html>Bad Gateway</html>"), 2),
        (Failure(400, code="tool_use_failed"), 2),
        (Failure(400, headers={"x-should-retry": "true"}), 2),
        (Failure(ending="disconnect"), 2),
        *((Failure(status), 1) for status in (401, 402, 403, 404)),
        (Failure(307, headers={"Location": "/v1/chat/completions"}), 1),
        (Failure(429, type="insufficient_quota"), 1),
        (Failure(200, type="insufficient_quota"), 1),
        (Failure(503, headers={"x-should-retry": "false"}), 1),
        (Failure(429, headers={"Retry-After": "3600"}), 1),
    ],
)
async def test_a_route_gets_a_second_try_only_if_that_can_help_and_then_the_next_answers(failure, tries):
    async with chain(failure) as (main, _, models):
        assert (await ask(models)).route == "spare"
    assert len(main.seen) == tries


@pytest.mark.parametrize(
    ("first", "second", "error", "spare_tries"),
    [
        (Failure(500), Failure(401), Unavailable, 1),
        (Failure(400), OK, Rejected, 0),
        (Failure(400, code="context_length_exceeded"), OK, Overflow, 0),
        (Failure(500), Failure(400, code="context_length_exceeded"), Overflow, 1),
        (Failure(500), Failure(400), Unavailable, 1),
        (Failure(400, code="tool_use_failed"), Failure(200, code="tool_use_failed"), Rejected, 2),
    ],
)
async def test_a_chain_that_fails_says_what_the_caller_should_do(first, second, error, spare_tries):
    async with chain(first, second) as (_, spare, models):
        with pytest.raises(error, match="route `"):
            await ask(models)
    assert len(spare.seen) == spare_tries


@pytest.mark.parametrize("status", [202, 408, 504, 524])
async def test_a_reserved_call_stops_at_a_status_after_which_the_model_may_have_run(status):
    async with chain(Failure(status, headers={"x-should-retry": "true"})) as (main, spare, models):
        with pytest.raises(Unreserved):
            await ask(models, reserved=True)
    assert (len(main.seen), len(spare.seen)) == (1, 0)


async def test_a_reserved_call_that_the_rate_limit_puts_off_goes_to_the_fallback():
    async with chain(Failure(429)) as (main, _, models):

        async def wave():
            return await asyncio.gather(*(ask(models, session=str(n), reserved=True) for n in range(10)))

        await wave()
        await asyncio.sleep(1)  # The pace is set once a second.
        before = len(main.seen)
        assert {reply.route for reply in await wave()} == {"spare"}
    assert len(main.seen) - before < 10


async def test_an_unknown_alias_is_an_outage():
    async with open_models() as models:
        with pytest.raises(Unavailable, match=r"\[models\.default\]"):
            await ask(models)


@every_protocol
async def test_a_prompt_past_the_window_overflows(protocol):
    async with scripted(protocol, lambda _: OK, Rules(context_window=100)) as (_, models):
        with pytest.raises(Overflow):
            await ask(models, user_text("x" * 1000))


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": f"GenerateRequests{quota}PerProject"}]}, {"retryDelay": "7.5s"}]
    return [{"error": {"code": 429, "message": "You exceeded your current quota", "details": details}}]


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "overflow"),
        (400, error("Your input exceeds the context window of this model"), "overflow"),
        (400, {"message": "This model's maximum context length is 8"}, "overflow"),
        (500, error("the request exceeds the available context size"), "overflow"),
        (400, [error("The input token count (9) exceeds the maximum")], "overflow"),
        (400, error("Please reduce the length of the messages"), "overflow"),
        (413, error("Request too large", code="rate_limit_exceeded"), "overflow"),
        (429, error("Reduce the length of prompts, or try later"), "transient"),
        (429, gemini_quota("PerMinute"), "transient"),
        (429, gemini_quota("PerDay"), "down"),
        (429, error(details={"error_code": "workspace_spend_limit_reached"}), "down"),
        (400, error("You have reached your specified API usage limits"), "down"),
        (400, [error("API key not valid")], "down"),
        (422, {"error": "no"}, "rejected"),
        (400, [], "rejected"),
    ],
)
def test_each_hosts_wording_is_understood(status, body, cause):
    assert from_response(status, {}, json.dumps(body).encode()).cause == cause


@pytest.mark.parametrize(
    ("status", "body", "doubtful"),
    [
        *((status, error("Blocked."), True) for status in (302, 401, 403, 404, 405, 409, 500)),
        (400, error("Cannot take: my invalid model of car"), True),
        (200, error(code="unheard_of"), True),
        *((status, error("Quota exceeded."), False) for status in (400, 402, 403, 429, 500, 200)),
        *((200, error(code=code), False) for code in ("RateLimitReached", "engine_overloaded", "timeout")),
    ],
)
def test_any_outage_may_start_a_trial_unless_the_host_is_busy_or_out_of_quota(status, body, doubtful):
    failure = from_stream(body) if status == 200 else from_response(status, {}, json.dumps(body).encode())
    assert failure.cause in ("transient", "down", "denied") and failure.doubtful == doubtful


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "2"}, 2),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "Sun Nov  6 08:49:37 1994"}, 0),
        *(({"retry-after": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert from_response(429, headers, b"").wait == seconds


def test_a_wait_may_be_a_future_date_or_stand_in_the_body():
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert 3000 < from_response(429, {"retry-after": date}, b"").wait <= 3600
    assert from_response(429, {}, json.dumps(gemini_quota("PerMinute")).encode()).wait == 7.5


async def test_the_second_try_waits_as_long_as_the_host_asked():
    times = []

    def script(_):
        times.append(asyncio.get_running_loop().time())
        return Failure(429, headers={"Retry-After": "0.7"}) if len(times) == 1 else OK

    async with scripted(CHAT, script, max_retry_wait_seconds=1) as (_, models):
        await ask(models)
    assert times[1] - times[0] >= 0.69


@pytest.mark.parametrize(
    ("protocol", "failure"),
    [
        *((p, Failure(after=PARTIAL, ending=e)) for p in PROTOCOLS for e in ("error", "eof", "disconnect")),
        (ANTHROPIC, Failure(529, after=PARTIAL)),
        (ANTHROPIC, Failure(429, after=PARTIAL)),
        (RESPONSES, Failure(429, after=PARTIAL, event="flat")),
        (RESPONSES, Failure(after=PARTIAL, event="failed")),
    ],
)
async def test_text_of_a_failed_attempt_is_taken_back(protocol, failure):
    heard = Heard()
    async with scripted(protocol, in_order(failure, OK)) as (_, models):
        reply = await ask(models, heard=heard, stream_text=True)
    assert reply.parts == (Text("ok"),)
    assert heard == ["<started>", "Half", "<reset>", "ok"]


@pytest.mark.parametrize(
    ("outcome", "setting"),
    [
        (Failure(ending="stall"), "first_byte_seconds"),
        (Failure(after=PARTIAL, ending="stall"), "idle_seconds"),
        (Reply("x" * 10_000, chunk_size=1, chunk_delay=0.01), "total_seconds"),
    ],
)
async def test_a_call_that_hangs_times_out(outcome, setting):
    async with scripted(CHAT, lambda _: outcome, **{setting: 0.05}) as (_, models):
        with pytest.raises(Unavailable, match=setting):
            await ask(models)


async def test_a_stream_that_keeps_coming_outlives_the_first_byte_and_idle_timeouts():
    slow = Reply("x" * 15, chunk_size=1, chunk_delay=0.02)
    async with scripted(CHAT, lambda _: slow, first_byte_seconds=0.1, idle_seconds=0.1) as (_, models):
        with idle_clock():
            assert (await ask(models)).parts == (Text(slow.text),)


async def test_cancelling_hangs_up_and_frees_the_slot():
    script = in_order(Reply("Half", hold=asyncio.Event()), OK)
    async with scripted(CHAT, script, max_concurrent=1) as (model, models):
        call = asyncio.create_task(ask(models))
        seen = await model.wait_for(1)
        call.cancel()
        await seen.hung_up.wait()
        assert (await ask(models)).parts == (Text("ok"),)


async def test_a_connection_is_used_again_and_one_that_went_stale_fails_no_call():
    connections = []

    async def host(request):
        connections.append(request.transport)
        if len(connections) == 3:
            request.transport.close()
        return web.Response(body=sse(chunk("stop", content="ok"), "[DONE]"))

    async with serve(host) as url, open_models(main=route(CHAT, url)) as models:
        for _ in range(3):
            await ask(models)
    assert connections[0] is connections[1] is connections[2] is not connections[3]


async def test_a_host_that_keeps_the_body_open_after_the_end_holds_nobody_up():
    async def host(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(sse(chunk("stop", content="ok"), "[DONE]"))
        await asyncio.Future()

    async with serve(host) as url, open_models(main=route(CHAT, url)) as models:
        assert (await ask(models)).parts == (Text("ok"),)


async def test_an_endless_answer_is_dropped_at_the_limit():
    async def host(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"x" * 65536)

    async with serve(host) as url, open_models({"answer_bytes": 200_000}, main=route(CHAT, url)) as models:
        with pytest.raises(Rejected, match=r"limits\.answer_bytes"):
            await ask(models)


@pytest.mark.parametrize("status", [200, 401])
async def test_a_key_reaches_no_error_and_what_the_host_said_reaches_no_log(status, monkeypatch, caplog):
    monkeypatch.setenv("MODEL_KEY", "sk-hunter2")
    host = answering(json.dumps(error("Bad key sk-hunter2 for Hello")).encode(), status)
    async with (
        serve(host) as url,
        open_models(main=route(CHAT, f"{url}/v1/?api-version=1", key_env="MODEL_KEY")) as models,
    ):
        with pytest.raises(Unavailable, match=r"Bad key \[redacted\] for Hello"):
            await ask(models)
    assert host.requests[0].headers["Authorization"] == "Bearer sk-hunter2"
    assert host.requests[0].path_qs == "/v1/chat/completions?api-version=1"
    assert "route main failed" in caplog.text
    assert "hunter2" not in caplog.text
    assert "Hello" not in caplog.text
