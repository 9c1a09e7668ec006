"""The systems under test, and how each is started."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.yardstick.mocks.script import TOKEN
from bench.yardstick.rig import node, restate, temporal
from bench.yardstick.rig.procs import free_port, healthy, started
from bench.yardstick.rig.venvs import CACHE, REPOSITORY, ROOT, newt_programs, venv_python, versions

# name: (its file in pins/, the packages whose versions are reported)
PEERS = {
    "floor": ("rig", ("aiohttp", "msgspec")),
    "langgraph": ("langgraph", ("langgraph", "langchain", "langgraph-checkpoint-postgres")),
    "dbos": ("dbos", ("pydantic-ai-slim", "dbos")),
    "agno": ("agno", ("agno",)),
    "temporal": ("temporal", ("pydantic-ai-slim", "temporalio")),
    "restate": ("restate", ("restate-sdk", "uvicorn", "zttp")),
    "ai-sdk": ("ai-sdk", ("ai", "@ai-sdk/openai-compatible", "@ai-sdk/mcp")),
}
FRAMEWORKS = [peer for peer in PEERS if peer not in ("floor", "restate")]
NAMES = [*PEERS, *(f"{peer}-nostream" for peer in FRAMEWORKS), "newt", "newt-split"]

NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}

NEWT_CONFIG = """\
[server]
listen = "127.0.0.1:{port}"

[database]
url_env = "NEWT_DATABASE_URL"

[runner]
max_sessions = 256

[routes.fake]
protocol = "openai-chat"
model = "fake"
base_url = "{model}/v1"
key_env = "MODEL_KEY"
max_concurrent = 256

[models.default]
chain = ["fake"]

[agents.assistant]
context_provider = "{app}/agent"
token_env = "ASSISTANT_TOKEN"
live_stream = true
"""


@dataclass(frozen=True)
class Stage:
    """What is already running when a system starts."""

    database: str
    model: str
    app: str
    scratch: Path


@dataclass(frozen=True)
class Running:
    url: str
    roots: list[psutil.Process]
    versions: dict[str, str]


@contextmanager
def newt(name: str, stage: Stage, project: Path) -> Iterator[Running]:
    port, config, bin_dir = free_port(), stage.scratch / "server.toml", newt_programs(project)
    url = f"http://127.0.0.1:{port}"
    config.write_text(NEWT_CONFIG.format(port=port, model=stage.model, app=stage.app))
    env = {
        "PATH": f"{bin_dir}:{os.environ['PATH']}",
        "HOME": str(stage.scratch),
        "XDG_CACHE_HOME": str(CACHE.parent),  # where newt looks for the NATS server
        "NEWT_DATABASE_URL": stage.database,
        "ASSISTANT_TOKEN": TOKEN,
        "MODEL_KEY": TOKEN,
    }
    command = [str(bin_dir / "newt"), "serve", "--config", str(config)]
    command += ["--split"] if name == "newt-split" else []
    log = stage.scratch / "system.log"
    with started(command, log, lambda: healthy(url), cwd=project, env=env) as process:
        yield Running(url, [process], versions(bin_dir / "python", ()))


def program(module: str, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """The command that starts a peer, and the versions it runs on."""
    pins, packages = PEERS[module]
    script = ROOT / "peers" / f"{module}.mjs"
    if not script.exists():
        python = venv_python(pins)
        return [str(python), "-B", "-m", f"bench.yardstick.peers.{module}"], versions(python, packages)
    modules = node.modules(pins)
    (scratch / "node_modules").symlink_to(modules)  # Node looks for packages beside the script
    command = [str(node.binary()), node.GC_TUNING, str(shutil.copy(script, scratch))]
    return command, node.versions(modules, packages)


@contextmanager
def peer(name: str, stage: Stage) -> Iterator[Running]:
    module, port = name.removesuffix("-nostream"), free_port()
    url, log = f"http://127.0.0.1:{port}", stage.scratch / "system.log"
    command, found = program(module, stage.scratch)
    env = NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": str(stage.scratch),
        "PYTHONPATH": str(REPOSITORY),
        "NODE_ENV": "production",
        "PORT": str(port),
        "DATABASE_URL": stage.database,
        "MODEL_URL": f"{stage.model}/v1",
        "APP_URL": stage.app,
        "STREAM": "1" if module == name else "",
    }
    with ExitStack() as stack:
        roots = []
        if module == "temporal":
            env["TEMPORAL_ADDRESS"], server = stack.enter_context(temporal.temporal(stage.scratch))
            found["temporal-server"] = temporal.version()
            roots.append(server)
        if module == "restate":
            addresses, server = stack.enter_context(restate.restate(stage.scratch))
            env |= addresses | {"HANDLER_PORT": str(free_port())}
            found["restate-server"] = restate.version()
            roots.append(server)
        system = started(command, log, lambda: healthy(url), cwd=stage.scratch, env=env)
        yield Running(url, [*roots, stack.enter_context(system)], found)
