"""Serve the console's static files. They hold no data, so they need no token."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",  # Pictures are fetched with the token, and then shown from a blob.
    "connect-src 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    # If the scripts fail to load, this keeps the sign-in form from putting the token in a URL.
    "form-action 'none'",
    # This rule and the next keep any string from being parsed as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    # Browsers must revalidate, so that an upgrade never mixes old modules with new ones.
    "cache-control": "no-cache",
}


def add_console(app: Starlette) -> None:
    app.add_route("/console", _serve)
    app.add_route("/console/", _to_page)
    app.add_route("/console/{name}", _serve)


async def _serve(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name == "index.html" and request.path_params:
        return await _to_page(request)
    if name not in _files():
        raise HTTPException(404)
    body, tag = _files()[name]
    headers = _HEADERS | {"etag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=_MEDIA_TYPES[PurePath(name).suffix])


async def _to_page(request: Request) -> Response:
    """Redirect to the console by a relative address, so that a proxy can put newt under a prefix."""
    return RedirectResponse("../console")


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Load each file's content and ETag. A request picks from these, and never names a path on disk."""
    folder = files("newt_gateway") / "console"
    bodies = {f.name: f.read_bytes() for f in folder.iterdir() if PurePath(f.name).suffix in _MEDIA_TYPES}
    return {name: (body, f'"{hashlib.sha256(body).hexdigest()[:32]}"') for name, body in bodies.items()}
