"""The runner: it leases sessions and runs their turns."""
