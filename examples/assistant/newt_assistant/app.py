"""The web app that the assistant is mounted in."""

from fastapi import FastAPI

from newt_assistant.agent import build_assistant, sent_to
from newtkit.app import RequireToken, Sqlite


def create_app(store: Sqlite, token: str) -> FastAPI:
    """Two agents from one definition. In `server.toml`:

    [agents.assistant]
    context_provider = "http://HOST:PORT/assistant"

    [agents.assistant-mcp]
    mcp = "http://HOST:PORT/assistant-mcp/mcp"
    model = "default"
    """
    app, outbox = FastAPI(openapi_url=None), FastAPI(openapi_url=None)

    @app.get("/healthz")
    def healthz() -> str:
        return "ok"

    @outbox.get("/{person}")
    def messages(person: str) -> list[str]:
        return [text for _, text in sent_to(store, person)]

    agent = build_assistant(store)
    app.mount("/assistant", agent.provider_app(token))
    app.mount("/assistant-mcp", agent.mcp_app(token))
    app.mount("/outbox", RequireToken(outbox, token))
    return app
