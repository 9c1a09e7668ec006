"""The event API over HTTP."""
