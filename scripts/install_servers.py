"""Install Postgres and nats-server for the tests, where the machine has none."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from newtcore.errors import Unavailable
from newtinfra.programs import find_nats, find_postgres, install, server_user

AS_ROOT = {
    "apt-get": ["apt-get update -q", "apt-get install -qy --no-install-recommends nats-server"],
    "dnf": ["dnf install -y nats-server"],
    "apk": ["apk add nats-server"],
}
AS_USER = {"brew": ["brew install nats-server"]}


def install_system_nats() -> None:
    for manager, commands in (AS_ROOT if os.geteuid() == 0 else AS_USER).items():
        if shutil.which(manager):
            print(f"Installing nats-server with {manager}", file=sys.stderr, flush=True)
            for command in commands:
                subprocess.run(command.split(), env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
            # Debian starts it as a service, open to the network. The tests start their own.
            if Path("/run/systemd/system").exists():
                subprocess.run(["systemctl", "disable", "--now", "nats-server"])
            return


async def main() -> None:
    await find_postgres(server_user())
    if not find_nats():
        install_system_nats()
    if not find_nats():
        await install("nats-server", "nats-server")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except Unavailable as error:
        sys.exit(str(error))
