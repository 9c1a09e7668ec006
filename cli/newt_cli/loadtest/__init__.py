"""`newt loadtest` drives sessions through a newt that has a fake model and a mock app.

Each part can be imported by itself, for benchmarks. This module imports none, so `newt --help` stays quick.
"""
