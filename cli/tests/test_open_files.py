"""A process takes all the open files that it may have, and says when they are few."""

import sys

from support.compose.tools import output

PROGRAM = """
import contextlib, resource, signal, sys
from newt_cli.serve import lifetime
from newtinfra.settings.tables import Log

sys.stderr = sys.stdout
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))
lifetime.run("test", Log(), contextlib.nullcontext(), ready=lambda: signal.raise_signal(signal.SIGTERM))
"""


async def test_the_limit_is_raised_as_far_as_it_goes_and_a_low_one_is_logged():
    assert "the limit on open files is low, at 512" in await output(sys.executable, "-c", PROGRAM, timeout=60)
