"""The toolhost: the one service that talks to MCP servers."""
