"""The kit as an app gets it, without the runtime."""

import tomllib
from pathlib import Path

from newtapi.context import RESERVED_TOOLS
from newtcore.builtins import BUILTINS
from support.cli import run

KIT = Path(__file__).parents[1]
ROOT = KIT.parents[1]
USE = """
import importlib.util, newtkit.client, newtkit.scripted
from newtkit.app import Agent
Agent("shop", "Help.").provider_app("token"), Agent("shop", "Help.").mcp_app("token")
print([name for name in ("asyncpg", "google", "grpc", "nats", "newtcore") if importlib.util.find_spec(name)])
import newtkit.testing
"""


async def test_the_wheel_works_alone_and_says_what_needs_the_runtime(tmp_path):
    async def uv(*words):
        ran = await run("uv", *words, cwd=ROOT)
        assert ran.status == 0, ran.err

    python, pins = tmp_path / "venv" / "bin" / "python", tmp_path / "pins.txt"
    await uv("venv", tmp_path / "venv")
    await uv("export", "--frozen", "--no-emit-project", "--no-hashes", "-o", pins)
    await uv("build", "--wheel", "--out-dir", tmp_path, KIT)
    await uv("pip", "install", "--python", python, "--constraints", pins, next(tmp_path.glob("*.whl")))
    ran = await run(python, "-I", "-c", USE, cwd=tmp_path)
    assert ran.out == "[]\n", ran.err
    assert "only the kit is installed" in ran.err.splitlines()[-1]


def test_the_root_has_the_kits_version_and_dependencies():
    kit, root = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (KIT, ROOT))
    assert kit["version"] == root["version"]
    for needed in kit["dependencies"]:  # the root may add an upper bound
        assert any(each.startswith(needed) for each in root["dependencies"]), needed


def test_each_reserved_tool_name_is_a_built_in():
    assert BUILTINS.keys() >= RESERVED_TOOLS
