"""This package holds a turn's rules. Start at `machine.py`, which decides each next action."""
