"""Measures newt beside other agent runtimes. `scripts/yardstick` runs it, and README.md gives the method."""
