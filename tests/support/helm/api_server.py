"""A real kube-apiserver and etcd on loopback. With no node, objects are checked but never run."""

import json
import secrets
import signal
import ssl
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from newtlocal.processes import Child, free_ports
from newtlocal.programs import install
from support.compose.tools import output


async def _certify(folder):
    key, cert = folder / "key.pem", folder / "ca.crt"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    await output(
        "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, *subject
    )
    return key, cert


def api_variables(port):
    """Give what the kubelet tells every container of the API server."""
    return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(port)}


def endpoint_slice(service, addresses):
    return {
        "metadata": {"generateName": "slice-", "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address]} for address in addresses],
    }


@asynccontextmanager
async def open_stand_in(folder, slices):
    """Answer any request with `slices()`, since the real server refuses endpoints on loopback.

    It gives its port, and leaves a service account's files in the folder.
    """

    async def answer(request):
        return web.json_response({"items": slices()})

    key, cert = await _certify(folder)
    (folder / "token").write_text("token")
    (folder / "namespace").write_text("default")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    await (server := RawTestServer(answer)).start_server(ssl=tls)
    async with server:
        yield server.port


@asynccontextmanager
async def open_api_server(folder):
    """Gives the path of a kubeconfig, and an HTTP client that is signed in."""
    etcd = await install("etcd", "etcd") / "etcd"
    server = await install("kubernetes-server", "kubernetes-server") / "kube-apiserver"
    clients, peers, port = free_ports(3)
    store, url, token = f"http://127.0.0.1:{clients}", f"https://127.0.0.1:{port}", secrets.token_hex(16)
    key, cert = await _certify(folder)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (kubeconfig := folder / "kubeconfig").write_text(
        json.dumps(
            {
                "clusters": [
                    {"name": "test", "cluster": {"server": url, "certificate-authority": str(cert)}}
                ],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )
    )
    options = {
        etcd: {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": f"http://127.0.0.1:{peers}",
        },
        server: {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # it refuses an address on loopback
            "secure-port": port,
            "tls-cert-file": cert,
            "tls-private-key-file": key,
            "authorization-mode": "RBAC",
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": url,
            "service-account-key-file": cert,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # no controller makes the default one
        },
    }
    async with AsyncExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        for program, flags in options.items():
            command = [str(program), *(f"--{name}={value}" for name, value in flags.items())]
            child = Child(command, env={}, output=log, orphaned=signal.SIGKILL)
            stack.push_async_callback(child.stop, signal.SIGKILL)
        trust, headers = ssl.create_default_context(cafile=cert), {"authorization": f"Bearer {token}"}
        http = httpx.AsyncClient(base_url=url, verify=trust, headers=headers, trust_env=False, timeout=30)
        await stack.enter_async_context(http)

        async def ready():
            try:
                return (await http.get("/readyz")).is_success
            except httpx.TransportError:
                return False

        assert await child.reaches(ready), (folder / "log").read_text()
        yield kubeconfig, http
