"""The fake model and the mock app that every system talks to."""
