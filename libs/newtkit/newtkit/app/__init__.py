"""With the app kit you define an agent by decorators, and serve it to newt."""

from mcp.server.mcpserver.exceptions import ToolError

from newtapi.timers import NewTimer as Timer
from newtkit.app.agent import Agent
from newtkit.app.alchemy import SQLAlchemy
from newtkit.app.handlers import Context, Result, Turn
from newtkit.app.once import Postgres, Sqlite, Store
from newtkit.app.serving import RequireToken, run, serve

__all__ = [
    "Agent",
    "Context",
    "Postgres",
    "RequireToken",
    "Result",
    "SQLAlchemy",
    "Sqlite",
    "Store",
    "Timer",
    "ToolError",
    "Turn",
    "run",
    "serve",
]
