"""This package gets an agent's prefix, and a turn's context and pages, from the app."""
