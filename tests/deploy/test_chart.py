"""What the Helm chart renders, and that a real API server takes it."""

import re
import sys

import pytest

from newtinfra.settings.load import parse_settings
from support.compose.tools import ROOT, CommandFailed, output, slow
from support.compose.user import SERVICES
from support.helm.api_server import api_variables, endpoint_slice, open_api_server
from support.helm.chart import CHART, container_of, helm, pod_of, render


@pytest.fixture(scope="module")
async def objects():
    return await render(providerClient={"secrets": ["NEWT_APP_TOKEN", "ANTHROPIC_API_KEY"]})


def settings_of(objects):
    given = {each["name"]: each.get("value") for each in container_of(objects["Deployment"]["runner"])["env"]}
    demo = [(ROOT / "deploy/compose" / name).read_text() for name in ("server.toml", "models/scripted.toml")]
    return parse_settings("\n".join(demo), given["NEWT_CONFIG_OVERRIDES"])


def test_each_pod_refers_only_to_its_own_secrets(objects):
    def secrets(deployment):
        return {each["name"] for each in container_of(deployment).get("env", []) if "valueFrom" in each}

    cluster = {"NEWT_CLUSTER_TOKEN", "NEWT_CLUSTER_SPARE_TOKEN"}
    assert "Secret" not in objects
    assert {name: secrets(each) for name, each in objects["Deployment"].items()} == {
        "gateway": cluster | {"NEWT_DATABASE_URL", "NEWT_TOKEN"},
        "runner": cluster | {"NEWT_DATABASE_URL"},
        "toolhost": cluster | {"NEWT_APP_TOKEN"},
        "provider-client": cluster | {"NEWT_APP_TOKEN", "ANTHROPIC_API_KEY"},
        "nats": {"NEWT_CLUSTER_TOKEN"},
        "envoy": set(),
    }


def test_every_pod_is_confined_and_has_time_to_drain(objects):
    for name, deployment in objects["Deployment"].items():
        for container in pod_of(deployment)["containers"] + pod_of(deployment).get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"], name
        assert "account" not in {mount["name"] for mount in container_of(deployment)["volumeMounts"]}, name
        assert pod_of(deployment)["automountServiceAccountToken"] is False, name
    settings = settings_of(objects)
    drain = max(settings.runner.drain_seconds, settings.cluster.drain_seconds)
    for name in ("runner", "toolhost", "provider-client", "envoy"):
        assert pod_of(objects["Deployment"][name])["terminationGracePeriodSeconds"] > drain + 2
    assert (
        objects["PodDisruptionBudget"].keys()
        == objects["HorizontalPodAutoscaler"].keys()
        == {*SERVICES, "envoy"}
    )


async def test_the_ingress_buffers_neither_feeds_nor_uploads():
    [ingress] = (await render(ingress={"enabled": True, "host": "newt.example"}))["Ingress"].values()
    nginx = {name.split("/")[1]: value for name, value in ingress["metadata"]["annotations"].items()}
    assert (nginx["proxy-buffering"], nginx["proxy-request-buffering"]) == ("off", "off")
    assert nginx["proxy-body-size"] == "0"


def test_runners_scale_on_a_metric_that_newt_has(objects):
    _, backlog = objects["HorizontalPodAutoscaler"]["runner"]["spec"]["metrics"]
    assert f"`{backlog['external']['metric']['name']}`" in (ROOT / "docs/observability.md").read_text()
    assert "replicas" not in objects["Deployment"]["runner"]["spec"]  # or each upgrade would scale it back


async def test_a_toolhost_may_call_every_port_but_the_closed_ones():
    policies = (await render(networkPolicy={"closedPorts": [25060, 5432, 5433, 5432, 1]}))["NetworkPolicy"]
    for name in ("toolhost", "provider-client"):
        [rule] = policies[name]["spec"]["egress"]
        ranges = [(each["port"], each["endPort"]) for each in rule["ports"] if "protocol" not in each]
        assert ranges == [(2, 5431), (5434, 25059), (25061, 65535)]
        assert "Egress" in policies[name]["spec"]["policyTypes"]


async def test_an_edited_configuration_replaces_the_four_services_and_nothing_else(objects):
    keys = {"secrets": ["NEWT_APP_TOKEN", "ANTHROPIC_API_KEY"]}
    edited = (await render(config="# edited", providerClient=keys))["Deployment"]
    assert {name for name, each in objects["Deployment"].items() if each != edited[name]} == set(SERVICES)


async def test_an_outside_nats_replaces_the_included_one():
    objects = await render(nats={"url": "nats://broker:4222"})
    assert not any("nats" in each for each in objects.values())
    assert settings_of(objects).cluster.nats == "nats://broker:4222"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"config": ""}, "config"),
        ({"runner": {"replica": 3}}, "replica"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
    ],
)
async def test_a_wrong_value_is_named(values, named):
    with pytest.raises(CommandFailed, match=f"(?s)Error: .*{named}"):
        await render(**values)


def test_the_chart_and_the_dockerfile_name_the_same_images(objects):
    bases = re.findall(r"^FROM (\S+)", (ROOT / "deploy/compose/Dockerfile").read_text(), re.MULTILINE)
    assert {container_of(objects["Deployment"][name])["image"] for name in ("envoy", "nats")} <= set(bases)


async def envoys_account_finds_replicas_and_no_secrets(api, deployment, folder):
    """The folder already has the API server's certificate, and gets the rest of a service account's files."""
    pod = pod_of(deployment)
    issued = await api.post(
        f"/api/v1/namespaces/shop/serviceaccounts/{pod['serviceAccountName']}/token", json={}
    )
    (folder / "token").write_text(token := issued.json()["status"]["token"])
    (folder / "namespace").write_text("shop")
    slices = "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices"
    for service, addresses in [
        ("newt-toolhost", ["10.0.0.1"]),
        ("newt-toolhost", ["10.0.0.2", "10.0.0.1"]),
        ("newt-gateway", []),
        ("another", ["10.0.0.3"]),
    ]:
        (await api.post(slices, json=endpoint_slice(service, addresses))).raise_for_status()

    command = [
        sys.executable,
        CHART / "endpoints.py",
        folder,
        folder,
        pod["initContainers"][0]["command"][-1],
    ]
    await output(*command, "--once", env=api_variables(api.base_url.port), timeout=30)

    assert re.findall(r"10\.[\d.]+", (folder / "toolhost.json").read_text()) == ["10.0.0.1", "10.0.0.2"]
    assert '"lb_endpoints": []' in (folder / "gateway.json").read_text()
    secrets = await api.get("/api/v1/namespaces/shop/secrets", headers={"authorization": f"Bearer {token}"})
    assert secrets.status_code == 403


@slow
@pytest.mark.timeout(900)
async def test_the_chart_installs_and_upgrades_and_its_pods_pass_the_restricted_standard(tmp_path):
    async with open_api_server(tmp_path) as (kubeconfig, api):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        (
            await api.post("/api/v1/namespaces", json={"metadata": {"name": "shop", "labels": labels}})
        ).raise_for_status()

        async def deploy(action, **values):
            await helm(action, "newt", CHART, "--namespace=shop", values=values, kubeconfig=kubeconfig)
            listed = (await api.get("/apis/apps/v1/namespaces/shop/deployments")).json()["items"]
            return {each["metadata"]["name"].removeprefix("newt-"): each for each in listed}

        async def admitted(template):
            pod = template | {"metadata": template["metadata"] | {"name": "try"}}
            return (await api.post("/api/v1/namespaces/shop/pods?dryRun=All", json=pod)).is_success

        deployments = await deploy("install")
        assert deployments.keys() == {*SERVICES, "envoy", "nats"}
        for name, each in deployments.items():
            assert await admitted(each["spec"]["template"]), name
        container_of(deployments["runner"])["securityContext"] = {}
        assert not await admitted(deployments["runner"]["spec"]["template"])

        await envoys_account_finds_replicas_and_no_secrets(api, deployments["envoy"], tmp_path)

        ingress = {"enabled": True, "host": "newt.example", "className": "nginx", "tlsSecretName": "tls"}
        deployments = await deploy("upgrade", config="# edited", ingress=ingress)
        assert {name for name, each in deployments.items() if each["metadata"]["generation"] > 1} == set(
            SERVICES
        )
        assert (await api.get("/apis/networking.k8s.io/v1/namespaces/shop/ingresses/newt-api")).is_success
        await helm("uninstall", "newt", "--namespace=shop", kubeconfig=kubeconfig)
