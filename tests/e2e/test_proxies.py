"""Behind a proxy: all that newt calls over HTTPS goes through a CONNECT tunnel, with the proxy's password.

The hosts' names end in `.invalid`, so only the proxy can reach them.
"""

from contextlib import AsyncExitStack

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from mcp.server.transport_security import TransportSecuritySettings

from newtkit.client import Client
from newtkit.scripted import Call, Reply, ScriptedModel
from support.mcp_servers import McpApp
from support.network import TunnelProxy
from support.newt import Newt, until

CONFIG = """
database.url_env = "DATABASE"
network.proxy_apps = true
models.default.chain = ["main"]

[routes.main]
model = "m"
base_url = "{model}"

[agents.shop]
token_env = "TOKEN"
context_provider = "https://app.newt.invalid:{port}"
webhook = "https://webhook.newt.invalid:{port}/webhook"

[agents.shop.servers.crm]
url = "{mcp}"
oauth = {{issuer = "https://login.newt.invalid:{port}", client_id = "newt", client_secret_env = "TOKEN"}}
"""
TOKEN = "token-of-the-shop-agent"


def behind_proxy(url, name):
    return url.replace("http://127.0.0.1", f"https://{name}.newt.invalid")


def script(seen):
    if seen.last_results:
        return Reply(seen.last_results[0].content)
    return Reply(calls=[Call(next(name for name in seen.tools if name.endswith("find")))])


async def test_models_apps_mcp_servers_their_logins_and_webhooks_are_reached_by_tunnel(database_url, certify):
    webhooks, headers = [], set()

    async def application(request):
        headers.update(name.lower() for name in request.headers)
        match request.path:
            case "/.well-known/oauth-authorization-server":
                issuer = f"https://{request.host}"
                answer = {
                    "issuer": issuer,
                    "token_endpoint": f"{issuer}/token",
                    "response_types_supported": [],
                }
            case "/token":
                answer = {"access_token": "access-token", "token_type": "Bearer"}
            case "/webhook":
                webhooks.append(answer := await request.json())
            case _:
                answer = {"version": "1", "instructions": "Help.", "model": "default"}
        return web.json_response(answer)

    certificate = certify("DNS:*.newt.invalid")
    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        proxy = await start(TunnelProxy("me:pass@word", certificate))
        model, app = await start(ScriptedModel(script)), await start(RawTestServer(application))
        mcp = await start(McpApp(transport_security=any_host))
        mcp.tool("find", lambda call: "Found.")
        config = CONFIG.format(
            model=behind_proxy(model.base_url("openai-chat"), "model"),
            mcp=behind_proxy(mcp.url, "mcp"),
            port=app.port,
        )
        env = {"DATABASE": database_url, "TOKEN": TOKEN, "SSL_CERT_FILE": certificate["ca"]}
        newt = await start(Newt(config, env | {"HTTPS_PROXY": f"http://me:pass%40word@{proxy.address}"}))
        agent = await start(Client(newt.url, "shop", TOKEN))

        await agent.session("ana").send("Find it.")
        await until(lambda: webhooks)

    assert webhooks[0]["reply"] == "Found."
    assert {host.partition(".")[0] for host in proxy.tunnels} == {"model", "app", "mcp", "login", "webhook"}
    assert "proxy-authorization" not in headers | {name for seen in mcp.requests for name in seen.headers}
