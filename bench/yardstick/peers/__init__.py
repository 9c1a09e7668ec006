"""The same agent on other runtimes. Each module is a server, run in its own environment."""
