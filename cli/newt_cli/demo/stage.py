"""Start the demo's app, a model, newt and Postgres from one process, with data in a temporary folder."""

import os
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from newt_assistant.agent import open_store
from newt_assistant.app import create_app
from newt_assistant.script import script
from newt_cli.remote import http_for, url_of
from newt_cli.serve.shapes import open_newt
from newtinfra.settings.agents import Agent
from newtinfra.settings.routes import Model, Route
from newtinfra.settings.tables import Database, Server, Settings
from newtkit.app import Sqlite, serve
from newtkit.client import Client, Session
from newtkit.scripted import ScriptedModel
from newtlocal.processes import free_ports

PERSON = "ana"
_TOKEN_ENV = "NEWT_DEMO_TOKEN"


@dataclass(frozen=True)
class Stage:
    newt_url: str
    app_url: str
    session: Session
    store: Sqlite


@asynccontextmanager
async def open_stage(route: Route | None) -> AsyncIterator[Stage]:
    token = os.environ[_TOKEN_ENV] = secrets.token_urlsafe()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="newt-demo-")))
        if route is None:
            model = await stack.enter_async_context(ScriptedModel(script, keep_seen=False))
            route = Route(protocol="openai-chat", model="scripted", base_url=model.base_url("openai-chat"))
        store = open_store(folder / "assistant.db")
        app_url = await stack.enter_async_context(serve(create_app(store, token)))
        agent = Agent(context_provider=f"{app_url}/assistant", token_env=_TOKEN_ENV, schedule=True)
        settings = Settings(
            server=Server(listen=f"127.0.0.1:{free_ports(1)[0]}"),
            database=Database(embedded=str(folder / "newt")),
            routes={"demo": route},
            models={"default": Model(chain=("demo",))},
            agents={"assistant": agent},
        )
        await stack.enter_async_context(open_newt(settings))
        url = url_of(settings.server)
        client = Client(url, "assistant", token, http=await stack.enter_async_context(http_for(url)))
        yield Stage(url, app_url, client.session(PERSON), store)
