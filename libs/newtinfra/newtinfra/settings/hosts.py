"""Each model host has its quirks. This module turns them into defaults for a route's settings.

A route's host is known by its URL, or named by `host`. The host's settings come first, then those of each
matching row of `_MODELS` in order, and last what the route itself says.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

MESSAGES = "anthropic-messages"
RESPONSES = "openai-responses"
CHAT = "openai-chat"
GEMINI = "gemini"
TRANSCRIPTION = "openai-transcription"

Habits = dict[str, Any]


@dataclass(frozen=True)
class Host:
    address: str  # This pattern matches the URL's host name, with or without its port.
    protocol: str = CHAT
    paths: dict[str, str] = field(default_factory=dict)  # These paths complete a URL, by protocol.
    habits: dict[str, Habits] = field(default_factory=dict)  # These are default settings, by protocol.
    cloud: str | None = None  # A route without a key uses this cloud's credentials.


def _openai_style(path: str) -> dict[str, str]:
    return {CHAT: path, RESPONSES: path, TRANSCRIPTION: path}


_CLAUDE_PATH = {MESSAGES: "/anthropic"}
_OLD_CAP: Habits = {"max_tokens_field": "max_tokens"}
_NO_EFFORT: Habits = {"send_effort": False}
_ECHO: Habits = {"echo_reasoning": "reasoning_content"}
_MISTRAL_TEMPLATE: Habits = {"short_call_ids": True, "alternate_roles": True}
_AZURE_KEY: Habits = {"key_header": "api-key"}
_GOOGLE = {GEMINI: {"key_header": "x-goog-api-key"}}

HOSTS = {
    "anthropic": Host(r"api\.anthropic\.com", MESSAGES, {CHAT: "/v1"}),
    "openai": Host(r"(.+\.)?api\.openai\.com", RESPONSES, _openai_style("/v1")),
    "gemini": Host(r"generativelanguage\.googleapis\.com", GEMINI, {CHAT: "/v1beta/openai"}, _GOOGLE),
    "vertex": Host(r"(.+-)?aiplatform(\..+)?\.googleapis\.com", GEMINI, {}, _GOOGLE, "google"),
    "bedrock": Host(
        r"(.+\.)?bedrock-runtime(-fips)?\..+\.(amazonaws\.(com|com\.cn|eu)|api\.aws)",
        CHAT,
        _openai_style("/openai/v1"),
        {},
        "aws",
    ),
    "bedrock-mantle": Host(
        r"bedrock-mantle\..+\.api\.aws", RESPONSES, _openai_style("/v1") | _CLAUDE_PATH, {}, "aws"
    ),
    "azure": Host(
        r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us)",
        RESPONSES,
        _openai_style("/openai/v1") | _CLAUDE_PATH,
        {
            RESPONSES: _AZURE_KEY,
            CHAT: _AZURE_KEY,
            TRANSCRIPTION: _AZURE_KEY,
            MESSAGES: {"key_header": "x-api-key"},
        },
        "azure",
    ),
    "openrouter": Host(r"(.+\.)?openrouter\.ai", CHAT, _openai_style("/api/v1") | {MESSAGES: "/api"}),
    "mistral": Host(
        r"(api|codestral)\.mistral\.ai",
        CHAT,
        {CHAT: "/v1", TRANSCRIPTION: "/v1"},
        {CHAT: _OLD_CAP | _NO_EFFORT | _MISTRAL_TEMPLATE | {"stream_usage": False}},
    ),
    "deepseek": Host(r"api\.deepseek\.com", CHAT, _CLAUDE_PATH, {CHAT: _OLD_CAP | _ECHO}),
    "groq": Host(r"api\.groq\.com", CHAT, _openai_style("/openai/v1"), {CHAT: _NO_EFFORT}),
    "cerebras": Host(r"api\.cerebras\.ai", CHAT, {CHAT: "/v1"}, {CHAT: _NO_EFFORT}),
    "xai": Host(r"(.+\.)?api\.x\.ai", CHAT, _openai_style("/v1"), {CHAT: _NO_EFFORT, RESPONSES: _NO_EFFORT}),
    "zai": Host(r"api\.z\.ai", CHAT, {CHAT: "/api/paas/v4"}, {CHAT: _OLD_CAP | _NO_EFFORT | _ECHO}),
    "moonshot": Host(r"api\.moonshot\.(ai|cn)", CHAT, {CHAT: "/v1"}, {CHAT: _NO_EFFORT | _ECHO}),
    "together": Host(r"api(-inference)?\.together\.(ai|xyz)", CHAT, {CHAT: "/v1"}, {CHAT: _OLD_CAP}),
    "huggingface": Host(r"router\.huggingface\.co", CHAT, _openai_style("/v1"), {CHAT: _OLD_CAP}),
    "ollama": Host(r".+:11434|ollama\.com", CHAT, _openai_style("/v1"), {CHAT: _OLD_CAP | _NO_EFFORT}),
    "compatible": Host(r".*"),
}

_TEXT_ONLY: Habits = {"media": ()}
_DOCUMENTS: Habits = {"media": ("image", "pdf")}
_NO_REASONING = r"\b(gpt-[34]|chatgpt|gpt-5[.\d]*-chat)"
# Each row has patterns for the host's name, the protocol and the model, and then the settings.
_MODELS: list[tuple[str, str, str, Habits]] = [
    # Only OpenAI's models from gpt-5.6 on take cache markers.
    ("(?!compatible)", RESPONSES, "", {"cache_markers": False}),
    ("", RESPONSES, r"\b(gpt-|chatgpt|o\d|codex)", {"cache_markers": False}),
    ("openai|azure|compatible", RESPONSES, r"\bgpt-(5\.([6-9]|\d\d)|[6-9])", {"cache_markers": True}),
    ("", RESPONSES, _NO_REASONING, {"encrypted_reasoning": False}),
    ("", "openai", _NO_REASONING, _NO_EFFORT),
    ("deepseek|groq|ollama|huggingface", RESPONSES, "", {"encrypted_reasoning": False}),
    # From gpt-5.4 on, chat refuses tools together with reasoning.
    ("openai|azure", CHAT, r"\bgpt-(5\.([4-9]|\d\d)|[6-9])", {"effort": "none"}),
    ("", MESSAGES, r"claude-(3|haiku-4|sonnet-4(?!-[6-9]\b)|opus-4(?!-[5-9]\b))", _NO_EFFORT),
    ("openrouter", CHAT, "claude", {"cache_markers": True}),
    ("gemini|vertex", CHAT, "gemini", {"thought_signatures": True}),
    ("", GEMINI, r"gemini-[12]\.|gemma", _NO_EFFORT),
    ("gemini|vertex", CHAT, r"gemini-(1\.|2\.0)|gemma", _NO_EFFORT),
    ("", CHAT, "(mis|mix|minis|magis|codes|devs|pix)tral", _MISTRAL_TEMPLATE),
    ("moonshot", CHAT, "", {"blank_reasoning": " "}),  # Moonshot refuses empty reasoning as missing.
    ("groq|cerebras|ollama", CHAT, "gpt-oss", {"send_effort": True}),
    ("xai", "", r"grok-(3-mini|4\.[3-9])", {"send_effort": True}),
    # These models make several calls in one reply. The second row is for Claude under another name.
    ("", "", r"claude|gemini-|\bgpt-(4o|4\.|[5-9])", {"parallel_calls": True}),
    ("bedrock|compatible", MESSAGES, "", {"parallel_calls": True}),
    ("", "", "claude-3|gpt-oss", {"parallel_calls": False}),
    # A route takes images and no other media, unless one of these rows says otherwise.
    ("anthropic|bedrock|vertex|azure|openrouter|compatible", MESSAGES, "", _DOCUMENTS),
    ("openai|azure|compatible", RESPONSES, "", _DOCUMENTS),
    ("openai|openrouter", "openai", r"\b(gpt-|o\d)|claude|gemini", _DOCUMENTS),
    ("mistral", CHAT, "mistral-(small|medium|large)|pixtral", _DOCUMENTS | {"pdf_part": "document_url"}),
    ("openai|azure", "openai", "", {"image_edge": 2048}),
    ("", GEMINI, "^(?!.*gemma)", {"media": ("image", "pdf", "mp3", "wav", "ogg", "m4a", "webm", "flac")}),
    ("gemini|vertex", CHAT, "gemini", {"media": ("image", "mp3", "wav")}),
    ("openrouter", CHAT, "gemini", {"media": ("image", "pdf", "mp3", "wav")}),
    ("deepseek", "", "", _TEXT_ONLY),
    ("groq", "", "^(?!.*llama-4)", _TEXT_ONLY),
    ("zai", "", r"^(?!.*\dv)", _TEXT_ONLY),
    ("", "", r"gpt-oss|gpt-3|gpt-4($|-0)|\bo[13]-mini|codestral", _TEXT_ONLY),
    ("", CHAT, r"gpt.*-audio", {"media": ("mp3", "wav")}),
]
# Each row has a host's name, a pattern for the model, and the path at which that host serves it.
_MODEL_PATHS = [("bedrock-mantle", r"\bgpt-\d", "/openai/v1")]
# The path of a route's URL may show which protocol is meant.
_PATH_PROTOCOLS = {
    r"/audio/transcriptions$": TRANSCRIPTION,
    r"/chat/completions$|/v1beta/openai$|/endpoints/openapi$|/openai/deployments/": CHAT,
    r"/responses$|/publishers/openai/v1$": RESPONSES,
    r"/messages$|/anthropic(/v1)?$": MESSAGES,
    r"(?i)generateContent$": GEMINI,
}


def with_habits(route: dict[str, Any]) -> dict[str, Any]:
    """Add its host's defaults to a route's table. A faulty table is left for validation to describe."""
    try:
        url, model = urlsplit(route["base_url"]), route["model"].lower()
        found = next(name for name, host in HOSTS.items() if _is_at(host, url.hostname or "", url.port))
        name = route.get("host", found)
        host, path = HOSTS[name], url.path.rstrip("/")
        protocol = route.get("protocol") or _protocol(host, model, path)
        habits = {"host": name, "protocol": protocol} | host.habits.get(protocol, {})
    except (KeyError, ValueError, TypeError, AttributeError):
        return {"protocol": CHAT} | route
    for hosts, protocols, models, more in _MODELS:
        if re.match(hosts, name) and re.match(protocols, protocol) and re.search(models, model):
            habits |= more
    if "effort" in route:
        habits.pop("send_effort", None)
    if host.cloud and "key_env" not in route:
        habits["credentials"] = host.cloud
    # We complete the path only if the URL is the host's own, because a proxy may use any paths.
    if name == found and path in ("", "/v1", "/api", "/openai") and protocol in host.paths:
        special = (there for at, models, there in _MODEL_PATHS if at == name and re.search(models, model))
        route = route | {"base_url": url._replace(path=next(special, host.paths[protocol])).geturl()}
    return habits | route


def _is_at(host: Host, name: str, port: int | None) -> bool:
    return any(re.fullmatch(host.address, address) for address in (name, f"{name}:{port}"))


def _protocol(host: Host, model: str, path: str) -> str:
    for pattern, protocol in _PATH_PROTOCOLS.items():
        if re.search(pattern, path):
            return protocol
    # Bedrock also names a model by the ARN of an inference profile.
    return MESSAGES if host.cloud and re.search("claude|^arn:", model) else host.protocol
