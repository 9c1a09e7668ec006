import sys
import tomllib

from dotenv import dotenv_values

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


async def test_a_new_app_does_not_take_the_callers_token(tmp_path):
    await newt("init", ".", cwd=tmp_path)
    agent = tomllib.loads((tmp_path / "server.toml").read_text())["agents"]["assistant"]
    tokens = [dotenv_values(tmp_path / ".env")[agent[key]] for key in ("token_env", "app_token_env")]
    code = """
import sys, main, starlette.testclient
app = starlette.testclient.TestClient(main.app)
for token in sys.argv[1:]:
    print(app.get("/assistant/bootstrap", headers={"authorization": f"Bearer {token}"}).status_code)
"""
    assert (await run(sys.executable, "-c", code, *tokens, cwd=tmp_path)).out.split() == ["401", "200"]


async def test_help_and_the_pytest_plugin_load_no_heavy_library():
    heavy = {"aiohttp", "asyncpg", "fastapi", "grpc", "httpx", "mcp", "nats", "pydantic", "uvicorn"}
    code = "import sys, newt_cli.main, newtkit.pytest_plugin; print(*sys.modules)"
    modules = (await run(sys.executable, "-c", code)).out.split()
    assert "newt_cli.main" in modules and not heavy.intersection(modules)
