"""The real Helm, from conda-forge."""

import json
import os
from tempfile import TemporaryDirectory

import yaml

from newtlocal.programs import install
from support.compose.tools import ROOT, output

CHART = ROOT / "deploy/helm"
REQUIRED = {"image": {"repository": "registry.example/newt"}, "config": "# server.toml"}


async def helm(*arguments, values=None, kubeconfig=os.devnull):
    """It sees no cluster but the one in `kubeconfig`."""
    program = await install("kubernetes-helm", "kubernetes-helm") / "helm"
    given = [] if values is None else ["--values", "-"]
    stdin = json.dumps(REQUIRED | (values or {})).encode()
    with TemporaryDirectory() as home:  # Without a home, it writes its caches into the checkout.
        env = {"KUBECONFIG": str(kubeconfig), "HOME": home}
        return await output(program, *arguments, *given, stdin=stdin, env=env)


async def render(**values):
    """The objects of a release named newt, by kind and then by name without the release's."""
    objects = {}
    for each in filter(None, yaml.safe_load_all(await helm("template", "newt", CHART, values=values))):
        objects.setdefault(each["kind"], {})[each["metadata"]["name"].removeprefix("newt-")] = each
    return objects


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    """Give the main container, which comes before any sidecar."""
    return pod_of(deployment)["containers"][0]
