"""Tells Envoy where the replicas are, by copying their addresses from the Kubernetes API into its files.

Envoy could ask DNS, but many clusters cache its answers for 30 s, and a new replica would get no calls for
that long. The addresses include pods that are not ready, since Envoy checks their health itself.
"""

import argparse
import json
import logging
import os
import signal
import ssl
import sys
import time
from pathlib import Path
from typing import Any

import httpx

_ASSIGNMENT = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
_SERVICE_LABEL = "kubernetes.io/service-name"
_PAUSE_SECONDS = 1

Clusters = dict[str, tuple[str, int]]  # Each of Envoy's clusters has a Service and a port.


def find_addresses(api: httpx.Client, account: Path, services: set[str]) -> dict[str, set[str]]:
    # The token is read each time, because the kubelet replaces it.
    token, namespace = ((account / name).read_text().strip() for name in ("token", "namespace"))
    answer = api.get(
        f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices",
        params={"labelSelector": f"{_SERVICE_LABEL} in ({','.join(services)})"},
        headers={"authorization": f"Bearer {token}"},
    )
    found: dict[str, set[str]] = {service: set() for service in services}
    for each in answer.raise_for_status().json()["items"]:
        if each["addressType"] == "IPv4":
            addresses = (endpoint["addresses"][0] for endpoint in each.get("endpoints") or ())
            found[each["metadata"]["labels"][_SERVICE_LABEL]].update(addresses)
    return found


def assignment(cluster: str, addresses: set[str], port: int) -> dict[str, Any]:
    sockets = ({"socket_address": {"address": each, "port_value": port}} for each in sorted(addresses))
    replicas = [{"endpoint": {"address": socket}} for socket in sockets]
    return {"@type": _ASSIGNMENT, "cluster_name": cluster, "endpoints": [{"lb_endpoints": replicas}]}


def write_files(folder: Path, clusters: Clusters, found: dict[str, set[str]]) -> None:
    for cluster, (service, port) in clusters.items():
        text = json.dumps({"resources": [assignment(cluster, found[service], port)]})
        file, draft = folder / f"{cluster}.json", folder / "draft"
        if not file.exists() or file.read_text() != text:
            draft.write_text(text)
            draft.replace(file)  # Envoy notices a file only when it is moved into place.


def follow(account: Path, folder: Path, clusters: Clusters, once: bool) -> None:
    url = httpx.URL(
        scheme="https",
        host=os.environ["KUBERNETES_SERVICE_HOST"],
        port=int(os.environ["KUBERNETES_SERVICE_PORT"]),
    )
    trust, failing = ssl.create_default_context(cafile=account / "ca.crt"), False
    with httpx.Client(base_url=url, verify=trust, trust_env=False) as api:
        while True:
            try:
                found = find_addresses(api, account, {service for service, _ in clusters.values()})
            except httpx.HTTPError as error:
                if not failing:
                    logging.warning("cannot list EndpointSlices, so Envoy keeps those it knows: %r", error)
                failing = True
            else:
                failing = False
                write_files(folder, clusters, found)
                if once:
                    return
            time.sleep(_PAUSE_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("account", type=Path, help="the folder with the service account's files")
    parser.add_argument("folder", type=Path, help="where Envoy reads its endpoints")
    parser.add_argument("clusters", type=json.loads, help='such as {"gateway": ["newt-gateway", 7878]}')
    parser.add_argument("--once", action="store_true", help="end as soon as the files exist")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A container's first process ignores it by default.
    follow(options.account, options.folder, options.clusters, options.once)


if __name__ == "__main__":
    main()
