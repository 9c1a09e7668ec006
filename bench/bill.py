"""What recorded support conversations cost on newt, beside a loop that keeps everything.

    .venv/bin/python -m bench.bill FILE [--cases quick slow months]

docs/performance.md gives the method. FILE is JSON, compressed with xz: `system`, `tools` (each with a name,
a description and parameters) and `conversations` (lists of messages in OpenAI's chat form). newt and Postgres
see the pauses pass, so this needs root, and Debian's libfaketime and postgresql.
"""

import argparse
import asyncio
import json
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from aiohttp import ClientSession, web

from newtkit.client import Client
from newtkit.scripted import Call, Reply, ScriptedModel
from newtkit.testing.process import run_newt

READS = re.compile("get_|search_|list_|calculate|think")
IDS = re.compile(r"\b(?=\w*\d)(?=\w*[A-Za-z])\w{6,}\b")
OTHER = "Another customer says hello."
CASES = ("quick", "slow", "months")
DAYS = 60  # A plain loop's history of this many conversations still fits in a window of 200,000 tokens.
SUMMARY = Call("checkpoint", {"memory": ["A fact that the model has kept about this customer."] * 150})


def calls_of(message):
    return [
        Call(c["function"]["name"], json.loads(c["function"]["arguments"]))
        for c in message.get("tool_calls") or []
    ]


class Clock:
    """Moves the scripted model's time, and that of any process started with `env`."""

    def __init__(self, case, folder):
        self.now, self.hops, self.file = 0, 2 * (case == "slow"), folder / "clock"
        self.one_session = case == "months"
        library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
        if library is None:
            raise SystemExit("libfaketime is not installed. On Debian, run: apt-get install libfaketime")
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
        }
        self._move(0)

    def _move(self, seconds):
        self.now += seconds
        self.file.with_suffix(".new").write_text(f"+{self.now}\n")
        self.file.with_suffix(".new").replace(self.file)

    async def next_conversation(self, other_traffic):
        if self.one_session:
            self._move(86_400)
            await other_traffic()

    async def pause(self, other_traffic):
        for _ in range(self.hops):
            self._move(200)
            await other_traffic()


@contextmanager
def postgres(clock):
    programs, folder = max(Path("/usr/lib/postgresql").glob("*/bin")), clock.file.parent

    def run(program, *words):
        subprocess.run(
            [programs / program, "-D", folder / "data", *words],
            user="postgres",
            cwd="/",
            env=os.environ | clock.env,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    shutil.chown(folder, "postgres")
    run("initdb", "-A", "trust", "-U", "newt", "-E", "UTF8", "--no-sync")
    run(
        "pg_ctl",
        "-w",
        "-l",
        folder / "log",
        "-o",
        f"-h '' -k {folder} -F -c autovacuum=off -c checkpoint_timeout=1d",
        "start",
    )
    try:
        yield f"postgresql://newt@/postgres?host={folder}"
    finally:
        run("pg_ctl", "-m", "immediate", "stop")


class Player:
    """Plays the model and the tools of one conversation at a time."""

    rereads = 0

    def start(self, conversation):
        self.left, self.reads, self.results = list(conversation), [], []

    def next_event(self):
        if len(self.left) > 1 and self.left[0]["role"] == "user":
            return self.left.pop(0)["content"]
        return None

    def reply(self, seen):
        if OTHER in seen.last_user_text:
            return Reply("Hello.")
        if "<compaction>" in seen.last_user_text:
            return Reply(calls=[SUMMARY])
        if not self.left:  # the recording ends on a tool's result
            return Reply("Done.")
        calls = calls_of(self.left[0])
        lost = {
            i
            for call in calls
            for i in IDS.findall(json.dumps(call.arguments))
            if i not in seen.body.decode()
        }
        again = {
            call.name + json.dumps(call.arguments): (call, text)
            for call, text in self.reads
            if any(i in text for i in lost)
        }
        if again:
            self.rereads += 1
            self.results += again.values()
            return Reply(calls=[call for call, _ in again.values()])
        text = self.left.pop(0)["content"] or ""
        for call in calls:
            self.results.append((call, self.left.pop(0)["content"]))
            self.reads += self.results[-1:] if READS.match(call.name) else []
        return Reply(text, calls)

    def result(self, name, arguments):
        found = next(pair for pair in self.results if (pair[0].name, pair[0].arguments) == (name, arguments))
        self.results.remove(found)
        return found[1]


async def serve_app(data, player):
    async def handle(request):
        what = request.match_info["what"]
        if what == "bootstrap":
            server = {"name": "app", "url": f"{url}/mcp", "auth": "agent_token"}
            about = {
                "instructions": data["system"],
                "model": "m",
                "max_model_calls": 60,
                "mcp_servers": [server],
            }
            return web.json_response({"version": "1"} | about)
        if what == "turn":
            return web.json_response({"version": "1", "pages": []})
        message = await request.json()
        body = {"ttlMs": 0, "cacheScope": "private"}
        if message["method"] == "server/discover":
            body |= {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        elif message["method"] == "tools/list":
            body["tools"] = [
                {
                    "name": t["name"],
                    "description": t["description"],
                    "inputSchema": t["parameters"],
                    "_meta": {"newt/retention": "ephemeral" if READS.match(t["name"]) else "durable"},
                }
                for t in data["tools"]
            ]
        elif message["method"] == "tools/call":
            text = player.result(message["params"]["name"], message["params"]["arguments"])
            body = {"content": [{"type": "text", "text": text}]}
        return web.json_response(
            {"jsonrpc": "2.0", "id": message["id"], "result": {"resultType": "complete"} | body}
        )

    app = web.Application()
    app.router.add_route("*", "/{what}", handle)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    return runner, url


async def on_newt(data, clock):
    with postgres(clock) as url:
        return await play(data, clock, url)


async def play(data, clock, database):
    async def other_traffic():
        session = client.session(f"other{clock.now}")
        await session.send(OTHER, id="m")
        await session.wait("m", outages=False)

    player = Player()
    runner, url = await serve_app(data, player)
    async with ScriptedModel(player.reply, clock=lambda: clock.now) as model:
        route = {
            "protocol": "anthropic-messages",
            "model": "m",
            "base_url": model.base_url("anthropic-messages"),
        }
        agent = {"token_env": "T", "app_token_env": "A", "context_provider": url, "live_stream": True}
        tables = {"routes": {"r": route}, "models": {"m": {"chain": ["r"]}}, "agents": {"air": agent}}
        tables |= {"database": {"url_env": "DB"}, "runner": {"lease_seconds": 1000}}
        env = {"T": "t" * 20, "A": "a" * 20, "DB": database} | clock.env
        async with run_newt(tables, env) as newt, Client(newt.url, "air", "t" * 20) as client:
            for number, conversation in enumerate(data["conversations"]):
                player.start(conversation)
                await clock.next_conversation(other_traffic)
                session = client.session("c" if clock.one_session else f"c{number}")
                while text := player.next_event():
                    await clock.pause(other_traffic)
                    await session.send(text, id=(event := f"m{number}-{len(player.left)}"))
                    await session.wait(event, outages=False)
                assert len(player.left) <= 1 and not player.results, (
                    f"conversation {number} was not played whole"
                )
    await runner.cleanup()
    return model, player.rereads


async def keeping_everything(data, clock, ttl="5m"):
    """Play the usual loop, whose history only grows. It marks the instructions and the last message."""

    async def ask(messages, reply):
        next_reply.append(reply)
        last = messages[-1] | {"content": [messages[-1]["content"][0] | mark]}
        url, body = (
            model.base_url("anthropic-messages") + "/v1/messages",
            head | {"messages": [*messages[:-1], last]},
        )
        async with http.post(url, json=body, headers={"anthropic-version": "2023-06-01"}) as answer:
            assert answer.status == 200, await answer.text()
            await answer.read()

    async def other_traffic():
        await ask([user(OTHER)], Reply("Hello."))

    def user(text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    tools = [
        {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
        for t in data["tools"]
    ]
    mark = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    head = {"model": "m", "max_tokens": 4096, "stream": True, "tools": tools}
    head["system"] = [{"type": "text", "text": data["system"]} | mark]
    next_reply = []
    async with (
        ScriptedModel(lambda seen: next_reply.pop(), clock=lambda: clock.now) as model,
        ClientSession() as http,
    ):
        messages = []
        for conversation in data["conversations"]:
            await clock.next_conversation(other_traffic)
            messages = messages if clock.one_session else []
            # Nobody answers a customer's last words, so newt is not sent them either.
            for message in conversation[:-1] if conversation[-1]["role"] == "user" else conversation:
                n, text = len(messages), message["content"] or ""
                if message["role"] == "user":
                    await clock.pause(other_traffic)
                    messages.append(user(text))
                elif message["role"] == "tool":
                    result = {
                        "type": "tool_result",
                        "tool_use_id": f"call_{n - 1}",
                        "content": text or "(no output)",
                    }
                    messages.append({"role": "user", "content": [result]})
                else:
                    await ask(messages, Reply(text, calls_of(message)))
                    uses = [
                        {"type": "tool_use", "id": f"call_{n}", "name": c.name, "input": c.arguments}
                        for c in calls_of(message)
                    ]
                    messages.append(
                        {"role": "assistant", "content": [{"type": "text", "text": text}] * bool(text) + uses}
                    )
            if conversation[-1]["role"] == "tool":
                await ask(messages, Reply("Done."))
                messages.append({"role": "assistant", "content": [{"type": "text", "text": "Done."}]})
    return model, 0


def price(seen):
    """Return the cost in plain input tokens. Anthropic bills 2 for an hour's write, and 1.25 for others."""
    usage, size, long = seen.usage, 0, 0
    for block in seen.blocks:
        size += len(block.data)
        long = size // 4 if (block.ttl or 0) > 300 else long
    for_an_hour = min(max(long - usage.cached_tokens, 0), usage.cache_write_tokens)
    fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
    written = 1.25 * usage.cache_write_tokens + 0.75 * for_an_hour
    return fresh + 0.1 * usage.cached_tokens + written + 5 * usage.output_tokens


async def main(recorded, cases):
    systems = {
        "plain loop": keeping_everything,
        "plain loop, 1h": partial(keeping_everything, ttl="1h"),
        "newt": on_newt,
    }
    print(f"{'':24}calls  rereads  cached  bill of a conversation")
    ratios = {}
    for pace in cases:
        bills = {}
        data = recorded | {"conversations": recorded["conversations"][: DAYS if pace == "months" else None]}
        for name, run in systems.items():
            with tempfile.TemporaryDirectory() as folder:
                model, rereads = await run(data, Clock(pace, Path(folder)))
            billed = [seen for seen in model.seen if OTHER not in seen.last_user_text]
            bills[name] = sum(map(price, billed)) / len(data["conversations"])
            cached = sum(s.usage.cached_tokens for s in billed) / sum(s.usage.input_tokens for s in billed)
            print(
                f"{pace + ', ' + name:24}{len(billed):5}  {rereads:7}  {cached:6.1%}  {bills[name]:22.0f}",
                flush=True,
            )
        ratios[pace] = round(bills.pop("newt") / min(bills.values()), 3)
    print(json.dumps(ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="all of them by default")
    options = parser.parse_args()
    asyncio.run(main(json.loads(lzma.decompress(options.file.read_bytes())), options.cases))
