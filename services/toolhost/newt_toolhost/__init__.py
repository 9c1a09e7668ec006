"""The toolhost is the one service that talks to MCP servers."""
