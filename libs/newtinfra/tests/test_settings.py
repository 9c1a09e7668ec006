import re
import tomllib
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

from newtinfra.settings import Settings, SettingsError, secret
from newtinfra.settings.load import load_settings, parse_settings

DOCS = Path(__file__).parents[3] / "docs"
PAGE = (DOCS / "configuration.md").read_text()
EXAMPLE = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
PROVIDER = 'context_provider = "https://app.example.com/assistant"'
SECRET = "sk-live-hunter2"


def test_the_documented_example_loads():
    settings = parse_settings(EXAMPLE)
    assert settings.models["default"].chain == ("main",)
    assert settings.agents["assistant"].token_env == "ASSISTANT_TOKEN"


def tables(kind=Settings, key=""):
    """Each table's heading, with its plain settings."""
    plain = []
    for field in inspect.type_info(kind).fields:
        inner, name = getattr(field.type, "types", [field.type])[0], f"{key}.{field.name}".lstrip(".")
        if isinstance(inner, inspect.DictType) and isinstance(inner.value_type, inspect.StructType):
            yield from tables(inner.value_type.cls, f"{name}.*")
        elif isinstance(inner, inspect.StructType):
            yield from tables(inner.cls, name)
        else:
            plain.append(field)
    if plain:
        yield key, plain


@pytest.mark.parametrize(("table", "fields"), list(tables()), ids=dict(tables()))
def test_every_setting_is_documented_with_its_default(table, fields):
    if table.startswith(("routes.", "models.")):
        words = set(re.findall(r"`(\w+)", (DOCS / "models.md").read_text()))
        assert {field.name for field in fields} <= words
        return
    heading = re.escape(table).replace(r"\*", "[A-Z]+")
    section = re.search(rf"^## `\[{heading}\]`$(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE)
    assert section, f"docs/configuration.md has no section for [{table}]"
    rows = dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", section[1], re.MULTILINE))
    assert set(rows) == {field.name for field in fields}
    for field in fields:
        cell = rows[field.name].strip(" `")
        if field.required:
            assert cell == "required"
        else:
            default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
            documented = tomllib.loads(f"value = {cell}")["value"] if cell else None
            assert documented == (list(default) if isinstance(default, tuple) else default), field.name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("protocol =", "protocl =", "routes.main.protocl: unknown key. Did you mean protocol?"),
        ("[agents.", "[agent.", "agent: unknown key. Did you mean agents?"),
        ("[routes.main]", "[routes]", "routes.protocol: expected a table. Settings go under [routes.NAME]"),
        ('token_env = "ASSISTANT_TOKEN"', "", "agents.assistant.token_env: missing"),
        ('token_env = "ASSISTANT_TOKEN"', f'token = "{SECRET}"', "agents.assistant.token: unknown key"),
        ('"anthropic-messages"', f'"{SECRET}"', "routes.main.protocol: expected one of 'anthropic-messages'"),
        ('["main"]', '"main"', "models.default.chain: expected a list, got a string"),
        ('["main"]', '["main", 2]', "models.default.chain[1]: expected a string, got a whole number"),
        ('["main"]', '["mian"]', "models.default.chain: there is no [routes.mian]. Did you mean main?"),
        ('"ANTHROPIC_API_KEY"', SECRET, "not valid TOML: Invalid value (at line 8"),
        ("https://app.", f"{SECRET}.", "context_provider: expected an http:// or https:// URL"),
        ("https://app.", f"https://me:{SECRET}@app.", "context_provider: a URL may not hold a user"),
        ("app.example.com", "app.example.com:80800", "context_provider: the URL's host or port"),
        ('embedded = ".newt"', "", "database: set either url_env or embedded"),
        ("[database]", '[database]\nurl_env = "URL"', "database: set either url_env or embedded"),
        ("[database]", '[database]\nlisten_url_env = "URL"', "database.listen_url_env: goes with url_env"),
        ("[database]", "[database]\nmax_connections = 1", "max_connections: expected a whole number >= 2"),
        ("[database]", "[runner]\nlease_seconds = nan\n[database]", "runner.lease_seconds: expected"),
        ("[database]", '[server]\nlisten = "7878"\n[database]', "server.listen: expected HOST:PORT"),
        ("[database]", '[server]\nlisten = "a:65536"\n[database]', "server.listen: expected HOST:PORT"),
        ("[database]", '[cluster.tls]\ncrt = "a"\n[database]', "cluster.tls.crt: unknown key. Did you mean"),
        ("chain = ", "chain =\u00a0", "The file has a no-break space"),
        ('"ASSISTANT_TOKEN"', '""', "agents.assistant.token_env: is empty"),
        ("agents.assistant", 'agents."a/b"', "agents.a/b: the name goes into URLs"),
        (PROVIDER, "", "agents.assistant: set either context_provider, or mcp and model"),
        (PROVIDER, f'{PROVIDER}\nmcp = "http://app"', "agents.assistant: set either context_provider"),
        (PROVIDER, f'{PROVIDER}\nmodel = "default"', "agents.assistant.model: goes with mcp"),
        (PROVIDER, 'mcp = "http://app"', "agents.assistant.model: missing"),
        (PROVIDER, 'mcp = "http://app"\nmodel = "x"', "there is no [models.x]. Choose from: default"),
        (PROVIDER, f"{PROVIDER}\nstdio.git.cmd = []", "agents.assistant.stdio.git.cmd: unknown key"),
    ],
)
def test_an_error_names_the_key_and_no_secret(old, new, message):
    with pytest.raises(SettingsError, match=re.escape(message)) as raised:
        parse_settings(EXAMPLE.replace(old, new))
    assert SECRET not in str(raised.value)


def test_a_secret_pasted_in_place_of_its_name_is_not_repeated():
    with pytest.raises(SettingsError, match=r"routes\.main\.key_env: .*not its value") as raised:
        secret(SECRET, "routes.main.key_env")
    assert SECRET not in str(raised.value)


def test_the_file_is_the_argument_else_the_variable_else_server_toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEWT_CONFIG", raising=False)
    with pytest.raises(SettingsError, match=r"cannot read server\.toml: No such file"):
        load_settings()
    for name in ("server", "variable", "argument"):
        Path(f"{name}.toml").write_text(EXAMPLE.replace("agents.assistant", f"agents.{name}"))
    assert list(load_settings().agents) == ["server"]
    monkeypatch.setenv("NEWT_CONFIG", "variable.toml")
    assert list(load_settings().agents) == ["variable"]
    assert list(load_settings("argument.toml").agents) == ["argument"]


def test_the_embedded_folder_is_beside_the_file(tmp_path):
    (tmp_path / "server.toml").write_text(EXAMPLE)
    assert load_settings(tmp_path / "server.toml").database.embedded == str(tmp_path / ".newt")


def test_a_file_saved_on_windows_loads_or_says_why_not(tmp_path):
    file = tmp_path / "server.toml"
    file.write_text(EXAMPLE)
    clean = load_settings(file)
    file.write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(file) == clean
    file.write_text(EXAMPLE, encoding="utf-16")
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        load_settings(file)
