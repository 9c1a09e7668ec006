"""Check an agent by asking its app for all that a turn needs, with the code that a runner uses."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator

from msgspec.structs import replace

from newt_cli.check.findings import DENIED, EXPECTED, MISSING, SILENT, UNREACHED, Finding, failure
from newt_cli.serve.environment import require_secrets
from newt_cli.terminal import count
from newt_provider_client.service import open_provider_client
from newt_runner.context.sources import McpSource, ProviderSource
from newt_toolhost.servers import entries_by_name, is_own
from newt_toolhost.service import open_toolhost
from newtapi.context import EVERY_PAGE, Page
from newtcore.codec import estimate_tokens
from newtcore.errors import Invalid
from newtcore.ports.context import ContextProviders
from newtcore.ports.tools import Toolhost
from newtcore.prompt.prefix import Options, Prefix, build_prefix, clashes
from newtinfra.settings import Settings, secret
from newtinfra.settings.agents import Agent
from newtinfra.settings.checks import suggestion
from newtinfra.settings.tables import Database


async def probe_agent(
    settings: Settings, name: str, session: str, tenant: str | None
) -> AsyncIterator[Finding]:
    agent, subject = settings.agents[name], f"agent {name}"
    alone = replace(settings, database=Database(), routes={}, models={}, agents={name: agent})
    setting = f"agents.{name}.{'mcp' if agent.mcp else 'context_provider'}"
    fixes = {
        DENIED: f"The app must take the token in {agent.app_token_env or agent.token_env}.",
        r"/(?:turn|pages): HTTP (?:404|5)": "See the app's log, or try --session KEY and --tenant NAME.",
        MISSING: f"Check the path in {setting}, and any MCP server's in the bootstrap.",
        SILENT: "See the app's log: it may be stuck, or have failed to reload after an edit.",
        "bad answer": "Correct that field in the app's answer.",
        "share the name": "Rename one of them, or give its server a `prefix`.",
        r"`\S+`: /bootstrap: .*(?:" + UNREACHED + ")": f"Start the app, or correct {setting}.",
        UNREACHED: "Start that server, or correct its URL.",
    }
    try:
        require_secrets(alone)
        async with open_provider_client(alone) as client, open_toolhost(alone) as toolhost:
            prefix, left_out = await _load(settings, name, client.providers, toolhost)
            for finding in _describe(subject, agent, prefix, left_out):
                yield finding
            providers = client.providers if agent.context_provider else None
            pages = await _pages(prefix, session, tenant, providers, toolhost)
            yield Finding("ok", "  turn", f"{count(len(pages), 'page')} for the session {session}")
    except EXPECTED as error:
        yield failure(subject, error, fixes)
        return
    if agent.app_token(name) == secret(agent.token_env, f"agents.{name}.token_env"):
        fix = f"Give the app a token of its own, and name its variable in agents.{name}.app_token_env."
        yield Finding("note", "  token", "whoever may call newt may also call the app's tools directly", fix)
    if not (prefix.has_outward_tools or agent.live_stream or agent.webhook):
        fix = "Give it an outward tool, or set live_stream or webhook."
        yield Finding("note", "  replies", "they reach only history, and nothing delivers them", fix)


async def _load(
    settings: Settings, name: str, providers: ContextProviders, toolhost: Toolhost
) -> tuple[Prefix, list[str]]:
    agent = settings.agents[name]
    if agent.mcp:
        loaded = await McpSource(name, agent.mcp, agent.model or "", toolhost).load({})
    else:
        loaded = await ProviderSource(name, providers, toolhost).load({})
    prefix = build_prefix(*loaded, Options(timers=agent.schedule, builtin_tools=agent.builtin_tools))
    if (model := prefix.bootstrap.model) not in settings.models:
        raise Invalid(
            f"its bootstrap names the model {model!r}, not in [models]{suggestion(model, settings.models)}"
        )
    return prefix, clashes(loaded[2], prefix)


def _describe(subject: str, agent: Agent, prefix: Prefix, left_out: list[str]) -> Iterator[Finding]:
    tokens = count(estimate_tokens(len(prefix.shared)), "token")
    skills = count(len(prefix.bootstrap.skills) + len(prefix.toolset.skills), "skill")
    yield Finding("ok", subject, f"model {prefix.bootstrap.model}, {skills}, about {tokens} of prefix")
    yield Finding("ok", "  tools", _tools(prefix))
    for clash in left_out:
        yield Finding("note", "  tools", clash, "Give that server a `prefix`.")
    for server, entry in entries_by_name(agent, prefix.servers.listed).items():
        told = "the session's key" if is_own(agent, entry) else "pseudonyms, and not the session's key"
        yield Finding("ok", "  server", f"{server} gets {told}")
    for state in prefix.toolset.servers:
        if state.state == "down":
            fix = "Start it, or correct its entry."
            yield Finding("note", "  server", f"{state.name} is optional, and down", fix)
        elif state.state == "needs_token":
            yield Finding("note", "  server", f"{state.name} lists its tools only with a session's token")


def _tools(prefix: Prefix) -> str:
    tools = prefix.toolset.tools
    if len(tools) <= 8:
        return ", ".join(f"{tool.name} ({tool.retention})" for tool in tools) or "none"
    return ", ".join(f"{number} {kind}" for kind, number in Counter(tool.retention for tool in tools).items())


async def _pages(
    prefix: Prefix, session: str, tenant: str | None, providers: ContextProviders | None, toolhost: Toolhost
) -> tuple[Page, ...]:
    if providers is None:
        return (await toolhost.read_resources(prefix.servers, session, EVERY_PAGE, tenant)).pages
    context = await providers.turn(prefix.agent, session, tenant)
    if context.version != prefix.bootstrap.version:
        versions = f"{context.version[:100]!r} and /bootstrap {prefix.bootstrap.version[:100]!r}"
        raise Invalid(f"/turn gives the version {versions}. Make both give the same")
    # An app need not serve /pages if /turn returns the pages and no tool makes one stale.
    if context.pages is not None and not any(tool.invalidates for tool in prefix.toolset.tools):
        return context.pages
    return await providers.pages(prefix.agent, session, EVERY_PAGE, tenant)
