"""The running stack, with two of each service: as local processes, and on a Docker engine if one is named."""

import asyncio
import json
import os
import re
import shutil
import sys
from base64 import b64encode
from collections import Counter
from contextlib import aclosing

import pytest

from newtkit.client import ApiError
from support.compose import images
from support.compose.engine import open_engine
from support.compose.processes import open_processes
from support.compose.tools import ROOT, CommandFailed, output, read_compose, slow, streaming
from support.compose.user import SERVICES, eventually, open_user, person
from support.files import pdf, photo
from support.telemetry import otlp_receiver

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, where all of 127.0.0.0/8 is loopback"),
    pytest.mark.timeout(900 if os.environ.get("DOCKER_HOST") else 300),  # an engine first builds the image
]


@pytest.fixture(scope="module")
async def traces():
    async with otlp_receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module", params=["processes", "docker"])
async def user(request, traces):
    scale = dict.fromkeys(SERVICES, 2)
    endpoint = traces.url.replace("127.0.0.1", "localhost")  # the number would become each replica's own
    local = request.param == "processes"
    file = await read_compose(NEWT_TRACING_ENDPOINT=endpoint)
    opening = open_processes(file, scale) if local else open_engine(scale)
    async with opening as stack, open_user(stack) as user:
        yield user


async def test_a_turn_is_one_connected_trace_through_envoy(user, traces, request):
    if request.node.callspec.params["user"] == "docker":
        pytest.skip("containers do not reach a receiver on the host's loopback")
    turn = (await user.say(person(), "add a task: buy milk")).turn

    async def connected():
        spans = traces.of(turn)
        roots = [span for span in spans.values() if span.parent not in spans]
        services = {span.service for span in spans.values()}
        return len(roots) == 1 and services >= {"newt-runner", "newt-toolhost", "newt-provider-client"}

    await eventually(connected)


async def test_the_four_services_log_json(user):
    for service in SERVICES:
        lines = (await user.stack.replicas(service)[0].log()).splitlines()
        assert lines and all("message" in json.loads(line) for line in lines)


async def metrics_of(replica):
    scrape = (
        "from urllib.request import urlopen; print(urlopen('http://127.0.0.1:9464/metrics').read().decode())"
    )
    return await replica.run("python", "-c", scrape)


async def each_replicas(user, service, metric):
    """Give the sum of a metric's samples on each replica."""
    pages = await asyncio.gather(*map(metrics_of, user.stack.replicas(service)))
    return [sum(map(float, re.findall(rf"^{metric}{{.*}} (\S+)$", page, re.MULTILINE))) for page in pages]


async def test_every_replica_behind_envoy_gets_calls(user):
    counters = {
        "gateway": "newt_requests_total",
        "toolhost": "newt_mcp_calls_total",
        "provider-client": "newt_model_calls_total",
    }
    before = {service: await each_replicas(user, service, name) for service, name in counters.items()}
    people = [person() for _ in range(40)]
    await asyncio.gather(*(user.say(key, "add a task: buy milk") for key in people))

    assert set(people) <= set(await user.messaged())
    for service, name in counters.items():
        after = await each_replicas(user, service, name)
        calls = [now - earlier for now, earlier in zip(after, before[service], strict=True)]
        assert len(calls) == 2 and min(calls) > 4, service


async def test_each_service_serves_its_metrics(user):
    for service in SERVICES:
        assert f'newt_info{{service="newt-{service}"' in await metrics_of(user.stack.replicas(service)[0])


async def test_the_guides_commands_post_an_event_and_follow_its_turn(user):
    [example] = re.findall(r"```sh\n(ANA=.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    *first, last = example.replace("http://127.0.0.1:7878", user.stack.url).splitlines()
    script = "\n".join([*first, f"exec {last}"])
    async with streaming("sh", "-ec", script, NEWT_TOKEN=user.token, PATH=os.environ["PATH"]) as printed:
        assert b"add_task" in await printed.readuntil(b"turn_completed")


async def test_the_command_line_works_in_the_stack(user):
    key = person()
    checked, chatted = await asyncio.gather(
        user.stack.run_once("cli", "check"),
        user.stack.run_once("cli", "chat", f"assistant/{key}", "add a task: buy milk"),
    )
    assert "All is well" in checked and "running at" in checked and "not running" not in checked
    assert "Added to your list" in chatted
    assert key in await user.stack.replicas("gateway")[0].run("newt", "sessions", "assistant", "--json")
    with pytest.raises(CommandFailed, match="docker compose run --rm cli check"):
        await user.stack.replicas("gateway")[0].run("newt", "check")
    assert "/console" in await user.stack.replicas("secrets")[0].log()


async def test_grpcurl_posts_an_event_and_follows_its_turn(user):
    key = person()
    posting = await user.grpcurl("PostEvent", session=key, id="m1", text="add a task: buy milk")
    assert int(json.loads(await output(*posting, env={}))["inbox_id"]) > 0
    async with user.grpc_feed(key) as frames:
        assert b"add_task" in await frames.readuntil(b"turn_completed")
    assert key in await user.messaged()


async def test_the_largest_file_crosses_envoy_and_a_larger_one_is_refused(user):
    session, largest = user.client.session(person()), photo().ljust(25 << 20, b"\0")
    file = await session.upload(largest, name="large.jpg")
    assert await session.download(file.id) == largest
    await session.send("list my tasks", id="m1", files=[file.id])
    assert (await session.wait("m1")).type == "turn_completed"
    with pytest.raises(ApiError, match="file_bytes") as refused:
        await session.upload(largest + b"\0")
    assert refused.value.status == 413
    stranger = await user.http.post(f"{user.stack.url}/v1/agents/assistant/sessions/x/files", content=largest)
    assert stranger.status_code == 401

    *command, first, address, method = await user.grpcurl("UploadFile", session=session.key)
    pieces = first + 8 * json.dumps({"data": b64encode(bytes(512 << 10)).decode()})
    answer = await output(*command, "@", address, method, stdin=pieces.encode(), env={})
    assert int(json.loads(answer)["bytes"]) == 4 << 20


async def converts_files(runner):
    convert = ("env", "MALLOC_ARENA_MAX=1", "python", "-I", "-m", "newt_runner.files.convert", "{}")
    image, document = [json.loads(await runner.run(*convert, stdin=each)) for each in (photo(), pdf("Milk"))]
    return image["media_type"] == "image/jpeg" and "Milk" in document["text"]


async def test_a_runners_container_decodes_photos_and_pdfs(user):
    assert await converts_files(user.stack.replicas("runner")[0])


@pytest.mark.parametrize(
    "quiet",
    [
        pytest.param(16, id="route_timeout"),
        pytest.param(310, id="stream_idle_timeout", marks=[slow, pytest.mark.timeout(1200)]),
    ],
)
async def test_quiet_feeds_outlive_envoys_default(user, quiet):
    key = person()
    await user.say(key, "list my tasks")
    async with user.feed(key) as response, user.grpc_feed(key) as frames:
        await frames.readuntil(b"turn_completed")
        await asyncio.sleep(quiet)  # it is the time itself that is tested
        await user.client.session(key).send("list my tasks", id="much-later")
        await frames.readuntil(b"much-later")
        async with aclosing(response.aiter_lines()) as lines:
            while "much-later" not in await anext(lines):
                pass


@pytest.mark.parametrize("key", ["..", "a%2Fb", "a b?c#d", "a\\b"])
async def test_a_key_crosses_envoy_unchanged(user, key):
    await user.say(key, "list my tasks")
    assert (await user.client.session(key).status()).key == key


async def test_no_log_holds_a_secret_or_a_query_string(user):
    key = person()
    url = f"{user.stack.url}/v1/agents/assistant/sessions/{key}/history?token=in-the-query"
    await user.http.get(url, headers={"authorization": f"Bearer {user.token}", "referer": url})
    [envoy] = user.stack.replicas("envoy")

    async def logged():
        return f"{key}/history" in await envoy.log()

    await eventually(logged)
    hidden = ["in-the-query"]
    for service in ("gateway", "toolhost"):
        hidden += (await user.stack.replicas(service)[0].run("sh", "-c", "cat /secrets/*/*")).split()
    assert user.token in hidden
    for service in ("envoy", "nats", "postgres", "secrets", "app", *SERVICES):
        for replica in user.stack.replicas(service):
            log = await replica.log()
            assert not any(each in log for each in hidden), service


async def test_a_second_start_keeps_the_secrets(user):
    read = ("sh", "-c", "cat /secrets/*/*")
    before = await user.stack.replicas("gateway")[0].run(*read)
    await user.stack.run_once("secrets", "create")
    assert await user.stack.replicas("gateway")[0].run(*read) == before
    assert len(set(before.split())) == 5


async def test_newt_goes_on_from_a_restored_dump_with_its_history_whole(user):
    session, [postgres] = user.client.session(person()), user.stack.replicas("postgres")
    await user.say(session.key, "add a task: buy milk")
    digest = "SELECT md5(string_agg(h::text, '' ORDER BY h::text)) FROM history h"
    history, everyones = await session.history(), await user.sql(digest)
    await postgres.run("sh", "-c", "pg_dump -U newt -Fc newt >/tmp/dump")
    await user.say(session.key, "add a task: after the dump")

    stopped = [*user.stack.replicas("gateway"), *user.stack.replicas("runner")]
    await asyncio.gather(*(replica.kill() for replica in stopped))
    restore = "dropdb -U newt newt && createdb -U newt newt && pg_restore -U newt -d newt -1 /tmp/dump"
    await postgres.run("sh", "-c", restore)
    await asyncio.gather(*(replica.restart() for replica in stopped))
    await user.until_balanced()

    assert await session.history() == history and await user.sql(digest) == everyones
    await user.say(session.key, "list my tasks")
    assert len(await session.history()) > len(history)


async def test_rotating_the_callers_token_fails_no_request(user):
    former = user.client
    async with user.chatting() as open_turns:
        await user.stack.run_once("secrets", "swap", "callers")
        await user.read_token()
        await open_turns()  # their feeds would resume with the former token
        await former.usage()
        await user.stack.run_once("secrets", "renew", "callers")
        await user.roll("gateway")
    with pytest.raises(ApiError) as refused:
        await former.usage()
    assert refused.value.status == 401


@slow
@pytest.mark.timeout(1800)
async def test_rotating_the_cluster_token_fails_no_turn(user):
    read = ("sh", "-c", "cat /secrets/cluster/*")
    former = (await user.stack.replicas("runner")[0].run(*read)).split()
    [envoy] = user.stack.replicas("envoy")
    logged = len(await envoy.log())
    async with user.chatting():
        for step in ("renew", "swap", "renew"):
            await user.stack.run_once("secrets", step, "cluster")
            await user.roll("nats", *SERVICES)
    # The demo's tools may be called twice, which would hide a lost call.
    assert "MultiplexService/Calls" not in (await envoy.log())[logged:]
    assert not set(former) & set((await user.stack.replicas("runner")[0].run(*read)).split())


async def test_killing_a_busy_replica_of_each_service_loses_nothing(user):
    [app] = user.stack.replicas("app")
    killed = [user.stack.replicas(service)[0] for service in SERVICES]
    feeds, messages, working = {}, {}, asyncio.Event()

    async def follow(key):
        frames = []
        async with aclosing(user.client.session(key).live()) as feed:
            async for frame in feed:
                frames.append(frame)
                if frame.type == "tool_progress":
                    working.set()
                if frame.type == "turn_completed" and "last" in frame.event_ids:
                    break
        return frames

    async def post(key, text):
        await user.client.session(key).send(text, id="last")
        feeds[key] = group.create_task(follow(key))

    async def all_busy():
        for cluster in ("gateway", "toolhost", "provider-client"):
            if "0" in (await user.upstreams(cluster, "rq_active")).values():
                return False
        if not all(await each_replicas(user, "toolhost", "newt_mcp_calls_running")):  # A stream may be idle.
            return False
        return await user.sql("SELECT count(DISTINCT owner) FROM sessions") == "2"

    async with asyncio.TaskGroup() as group:
        busy = False
        while not busy:
            planners, latecomers = [person() for _ in range(12)], [person() for _ in range(6)]
            messages |= dict.fromkeys(planners, 2) | dict.fromkeys(latecomers, 1)
            await asyncio.gather(*(user.say(key, "add a task: buy milk") for key in planners))
            working.clear()
            await asyncio.gather(*(post(key, "plan my day") for key in planners))
            await working.wait()
            # While the app is frozen its tool calls stay open, and so do the context calls of new turns.
            await app.pause()
            try:
                for key in latecomers:
                    await post(key, "add a task: buy milk")
                if busy := await all_busy():
                    await asyncio.gather(*(replica.kill() for replica in killed))
            finally:
                await app.unpause()

    assert Counter(key for key in await user.messaged() if key in messages) == messages
    for key, feed in feeds.items():
        numbers = [frame.seq for frame in feed.result() if frame.seq]
        assert numbers == list(range(1, len(numbers) + 1))
        answer = "Start with #1 buy milk." if messages[key] == 2 else "Added to your list as #1"
        assert answer in repr(await user.client.session(key).history())
    await asyncio.gather(*(replica.restart() for replica in killed))
    await user.until_balanced()


@slow
@pytest.mark.timeout(900)
async def test_the_stack_runs_on_what_the_dockerfile_installs(tmp_path):
    await images.build("build", tmp_path)
    programs = tmp_path / "opt/newt/bin"
    shutil.rmtree(tmp_path / "src")  # the image has only the environment
    async with (
        open_processes(await read_compose(), {"runner": 3, "toolhost": 2}, programs) as stack,
        open_user(stack) as user,
    ):
        await user.say("ana", "add a task: buy milk")
        assert await user.messaged() == ["ana"]
        assert await converts_files(stack.replicas("runner")[0])
    assert not (programs / "pytest").exists()
