"""The runner leases sessions and runs their turns."""
