"""`install_uv.py FOLDER`: put uv in FOLDER/bin, even with a Python that has no pip, such as Debian's."""

import hashlib
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

PIP_URL = "https://files.pythonhosted.org/packages/44/3c/d717024885424591d5376220b5e836c2d5293ce2011523c9de23ff7bf068/pip-25.3-py3-none-any.whl"
PIP_SHA256 = "9655943313a94722b7774661c21049070f6bbb0a1516bf02f7c8d5d9201514cd"


def pip_command(scratch: Path) -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    with urlopen(PIP_URL, timeout=60) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != PIP_SHA256:
        sys.exit(f"{PIP_URL} does not have the expected checksum")
    wheel = scratch / "pip.whl"
    wheel.write_bytes(content)
    return [sys.executable, str(wheel / "pip")]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--quiet", "--disable-pip-version-check", "--no-user", "--upgrade", "--target", sys.argv[1]]
        sys.exit(subprocess.call([*pip_command(Path(scratch)), "install", *flags, "uv"]))
