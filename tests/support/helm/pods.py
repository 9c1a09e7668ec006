"""The chart's pods as processes on loopback, in the way that `support.compose.processes` runs containers.

Commands, variables, files, probes, hooks and grace periods come from the rendered objects. This module plays
the kubelet, the Deployment controller, the EndpointSlices and the Services. Nothing stands in for images,
users or policies.
"""

import asyncio
import signal
from contextlib import AsyncExitStack, asynccontextmanager

import httpx

from newtlocal.processes import Child
from support.compose.processes import Replica, open_site
from support.helm.api_server import api_variables, endpoint_slice, open_stand_in
from support.helm.chart import container_of, pod_of
from support.network import Wire


class Pod(Replica):
    def __init__(self, cluster, name, objects):
        self.deployment, self._maps = objects["Deployment"][name], objects["ConfigMap"]
        self._container, self.serving = container_of(self.deployment), False
        self._sidecars = []  # each with its process
        variables = self._container.get("env", [])
        given = {each["name"]: each["value"] for each in variables if "value" in each}
        spec = {"command": self._container["command"], "environment": given}
        super().__init__(cluster, name, spec | {"healthcheck": None})
        references = {
            each["name"]: each["valueFrom"]["secretKeyRef"] for each in variables if "valueFrom" in each
        }
        self._secrets = {
            name: cluster.secret[to["key"]] for name, to in references.items() if not to.get("optional")
        }

    def _local(self, text):
        text = super()._local(text)
        for service, address in self._stack.addresses.items():
            text = text.replace(service, address)
        return text

    def _environment(self):
        return super()._environment() | self._secrets | api_variables(self._stack.api_port)

    async def create(self):
        """Mount the volumes, run the init containers and start the sidecars."""
        pod = pod_of(self.deployment)
        volumes = {each["name"]: each for each in pod["volumes"]}
        mounts = {m["mountPath"]: m["name"] for each in pod["containers"] for m in each["volumeMounts"]}
        for path, name in mounts.items():
            self._mount(path, volumes[name])
        for each in pod.get("initContainers", []):
            await self.run(*each["command"], *each["args"])
        for each in pod["containers"][1:]:
            process = Child(self._program(each["command"]), env=self._environment(), orphaned=signal.SIGKILL)
            self._sidecars.append((each, process))

    def _mount(self, path, volume):
        if source := volume.get("configMap"):
            for name, text in self._maps[source["name"].removeprefix("newt-")]["data"].items():
                # The user's own file names servers on the test's loopback, which must stay as they are.
                self._place(f"{path}/{name}").write_text(text if name == "server.toml" else self._local(text))
        elif "projected" in volume:
            self._place(path).symlink_to(self._stack.folder / "account")
        else:
            self._place(path).mkdir(exist_ok=True)

    async def healthy(self):
        return await self.passes("readinessProbe")

    async def passes(self, probe):
        match self._container[probe]:
            case {"exec": {"command": command}}:
                return await self.succeeds(*command)
            case {"httpGet": {"path": path, "port": port}}:
                try:
                    return (await self._stack.http.get(f"http://{self.address}:{port}{path}")).is_success
                except httpx.TransportError:
                    return False

    async def delete(self):
        """Gives the exit status. A pod that outlasts its grace period fails the test."""
        self.serving = False
        self._stack.route()
        async with asyncio.timeout(pod_of(self.deployment)["terminationGracePeriodSeconds"]):
            containers = [(self._container, self._process), *self._sidecars]
            return max(await asyncio.gather(*(self._stop(*each) for each in containers)), key=abs)

    async def _stop(self, container, process):
        if hook := container.get("lifecycle"):
            await self.run(*hook["preStop"]["exec"]["command"])
        return await process.stop(patience=3600)

    async def kill(self):
        for _, process in self._sidecars:
            await process.stop(signal.SIGKILL)
        await super().kill()


class Cluster:
    def __init__(self, site, secret, http, wires, api_port):
        self.folder, self.path, self.api_port = site.folder, site.path, api_port
        self.secret, self.http, self._wires = secret, http, wires
        self.file, self.pods = {"services": {}}, []
        self.url = f"http://{wires['envoy', 7878].address}"
        self.addresses = {
            f"newt-{name}.default.svc.cluster.local.:{port}": wire.address
            for (name, port), wire in wires.items()
        }

    def replicas(self, name):
        return [pod for pod in self.pods if pod.name == name.removeprefix("newt-")]

    def slices(self):
        """As their Services ask, these list every running pod, whether or not it is ready."""
        names = ("newt-gateway", "newt-toolhost", "newt-provider-client")
        return [endpoint_slice(n, [pod.address for pod in self.replicas(n) if pod.running]) for n in names]

    def route(self):
        """A Service sends new connections to the pods that are ready, and leaves the open ones alone."""
        for (name, port), wire in self._wires.items():
            wire.lead_to(*((pod.address, port) for pod in self.replicas(name) if pod.serving))

    async def add(self, name, objects):
        self.pods.append(pod := Pod(self, name, objects))
        await pod.create()
        await pod.start()
        pod.serving = True
        self.route()
        return pod

    async def replace(self, pod, objects):
        """The first half of a rolling update. Once it returns, the controller would delete the old pod."""
        new = await self.add(pod.name, objects)
        await asyncio.sleep(new.deployment["spec"].get("minReadySeconds", 0))


@asynccontextmanager
async def open_cluster(objects, secret):
    """One pod of each Deployment, all started at once."""
    async with AsyncExitStack() as stack:
        site = await stack.enter_async_context(open_site(lambda name: []))  # DNS knows no pod.
        (account := site.folder / "account").mkdir()
        api_port = await stack.enter_async_context(open_stand_in(account, lambda: cluster.slices()))
        services = [("envoy", 7878), ("envoy", 7881), ("envoy", 7882), ("nats", 4222)]
        wires = {service: await stack.enter_async_context(Wire()) for service in services}
        http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False, timeout=30))
        cluster = Cluster(site, secret, http, wires, api_port)
        try:
            async with asyncio.timeout(120), asyncio.TaskGroup() as group:
                for name in objects["Deployment"]:
                    group.create_task(cluster.add(name, objects))
            yield cluster
        finally:
            for pod in cluster.pods:
                await pod.kill()
                print(pod.name, await pod.log())  # pytest shows it if the test failed
