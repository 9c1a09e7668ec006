import sys

from support.cli import newt, run


async def test_init_makes_a_private_token_and_never_overwrites(tmp_path):
    for name in ("a", "b/deeper"):
        assert (await newt("init", name, cwd=tmp_path)).status == 0
    first, second = tmp_path / "a/.env", tmp_path / "b/deeper/.env"
    assert first.read_text() != second.read_text() and first.stat().st_mode & 0o077 == 0
    (tmp_path / "server.toml").write_text("mine")
    ran = await newt("init", ".", cwd=tmp_path)
    assert ran.status == 1 and "server.toml" in ran.err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a", "b", "server.toml"]
    assert (tmp_path / "server.toml").read_text() == "mine"


async def test_help_and_the_pytest_plugin_load_no_heavy_library():
    heavy = {"aiohttp", "asyncpg", "fastapi", "grpc", "httpx", "mcp", "pydantic", "uvicorn"}
    code = "import sys, newt_cli.main, newtkit.pytest_plugin; print(*sys.modules)"
    modules = (await run(sys.executable, "-c", code)).out.split()
    assert "newt_cli.main" in modules and not heavy.intersection(modules)
