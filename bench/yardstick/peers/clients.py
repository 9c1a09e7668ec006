"""The model and MCP clients the frameworks share, on the OpenAI SDK's faster aiohttp transport."""

from typing import Any

from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport
from openai import AsyncOpenAI, DefaultAioHttpClient

from bench.yardstick.peers.provider import MCP_URL, MODEL_URL


def model_client() -> AsyncOpenAI:
    return AsyncOpenAI(base_url=MODEL_URL, api_key="fake", http_client=DefaultAioHttpClient())


def mcp_client() -> Client[Any]:
    transport = StreamableHttpTransport(MCP_URL, httpx_client_factory=lambda **kw: DefaultAioHttpClient(**kw))
    return Client(transport, timeout=300)
