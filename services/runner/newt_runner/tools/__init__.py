"""This package makes a turn's tool calls, both built-in ones and those to MCP servers."""
