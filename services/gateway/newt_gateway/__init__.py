"""The gateway serves the event API and the live feed. It never runs a turn."""
