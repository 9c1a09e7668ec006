"""Load tests: a fake model, a mock app, a driver, and a rig that joins them to a newt.

Each part can be imported by itself, for benchmarks. This module imports none, so `newt --help` stays quick.
"""
