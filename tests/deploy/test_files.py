"""What compose.yaml, Envoy's configuration and the workflow promise, read as their own tools read them."""

import json
import re
import runpy
from pathlib import Path

import pytest
import yaml

from newt_cli.environment import environment_for, require_secrets
from newtinfra.settings.load import parse_settings
from support.compose.processes import seconds
from support.compose.tools import ROOT, output, program, read_compose
from support.compose.user import SERVICES

FOLDER = ROOT / "deploy/compose"
KEYS = {"ANTHROPIC_API_KEY": "key-one", "OPENAI_API_KEY": "key-two"}
VARIABLES = runpy.run_path(FOLDER / "tokens.py")["VARIABLES"]


@pytest.fixture(scope="module")
async def file():
    return await read_compose(**KEYS)


def settings_of(file):
    return parse_settings(
        "\n".join(Path(file["configs"][n]["file"]).read_text() for n in ("server", "model"))
    )


def secrets_of(service):
    volumes = [each["source"] for each in service.get("volumes", []) if each["source"].startswith("secret-")]
    mounted = {name for volume in volumes for name in VARIABLES[volume.removeprefix("secret-")]}
    return mounted | (KEYS.keys() & service.get("environment", {}).keys())


def test_only_envoys_front_door_is_published_and_on_loopback(file):
    published = {
        (name, port["host_ip"], port["target"])
        for name, service in file["services"].items()
        for port in service.get("ports", [])
    }
    assert published == {("envoy", "127.0.0.1", 7878), ("envoy", "127.0.0.1", 7879)}
    admin = yaml.safe_load((FOLDER / "envoy.yaml").read_text())["admin"]
    assert admin["address"]["socket_address"]["address"] == "127.0.0.1"


def test_envoy_never_repeats_a_runners_call_that_reached_a_replica():
    listeners = yaml.safe_load((FOLDER / "envoy.yaml").read_text())["static_resources"]["listeners"]
    internal = [each for each in listeners if each["name"] in ("toolhost", "provider-client")]
    conditions = re.findall(r'"retry_on": "(.*?)"', json.dumps(internal))
    assert conditions == 2 * ["connect-failure,refused-stream,reset-before-request"]


def test_each_service_has_only_its_own_secrets(file):
    database, cluster = {"PGPASSWORD"}, {"NEWT_CLUSTER_TOKEN", "NEWT_CLUSTER_SPARE_TOKEN"}
    assert {name: secrets_of(each) for name, each in file["services"].items() if name != "secrets"} == {
        "gateway": database | cluster | {"NEWT_TOKEN", "NEWT_SPARE_TOKEN"},
        "runner": database | cluster,
        "toolhost": cluster | {"ASSISTANT_TOKEN"},
        "provider-client": cluster | {"ASSISTANT_TOKEN", *KEYS},
        "postgres": database,
        "nats": cluster,
        "app": {"ASSISTANT_TOKEN"},
        "model": set(),
        "envoy": set(),
    }


def test_what_calls_an_apps_urls_shares_no_network_with_the_data(file):
    networks = {name: set(service.get("networks", ())) for name, service in file["services"].items()}
    assert not (networks["toolhost"] | networks["provider-client"]) & (
        networks["postgres"] | networks["nats"]
    )
    for name in ("gateway", "runner"):
        assert all(networks[name] & networks[other] for other in ("postgres", "nats", "envoy"))


def test_a_service_has_time_to_drain_before_it_is_killed(file):
    drain = settings_of(file).cluster.drain_seconds
    for name, needed in {"toolhost": drain + 2, "provider-client": drain + 2, "runner": 10}.items():
        assert seconds(file["services"][name]["stop_grace_period"]) > needed


@pytest.mark.parametrize("model", ["scripted", "anthropic", "openai"])
async def test_one_setting_chooses_the_model_and_only_provider_client_needs_its_key(model, monkeypatch):
    file = await read_compose(NEWT_MODEL=model, **KEYS)
    settings = settings_of(file)
    assert settings.models["default"].chain == (model,)
    for name in SERVICES:
        service = file["services"][name]
        given = dict.fromkeys(secrets_of(service) | service.get("environment", {}).keys(), "set")
        monkeypatch.setattr("os.environ", given)
        require_secrets(settings, name)
        assert environment_for(name, settings, given) == given
        monkeypatch.undo()


@pytest.mark.parametrize("page", ["deploying", "operating", "security"])
async def test_the_docs_name_real_services_and_files(page, file):
    text = (ROOT / f"docs/{page}.md").read_text()
    named = re.findall(r"docker compose (?:exec|run|logs|restart)(?: -[-\w]+)* (\w[\w-]*)", text)
    assert named and set(named) <= file["services"].keys()
    for path in re.findall(r"`((?:deploy|tests)/[\w./-]+)`", text):
        assert (ROOT / path).exists(), path


async def test_the_workflow_passes_actionlint():
    workflows = list((ROOT / ".github/workflows").iterdir())
    assert workflows
    assert await output(await program("actionlint"), *workflows) == ""
