"""Test an agent on a real newt. With pytest, the `newt` fixture is `run_agent`."""

from newtkit.testing.process import NewtProcess, run_newt
from newtkit.testing.run import Outcome, Run, run_agent

__all__ = ["NewtProcess", "Outcome", "Run", "run_agent", "run_newt"]
