"""Headless Chromium, and the console in it."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 800}

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # nothing leaves the machine
]


def find_chromium():
    """Its path, or None. The variable CHROMIUM names one that is not on PATH."""
    named = os.environ.get("CHROMIUM")
    return next(filter(None, map(shutil.which, [named] if named else _NAMES)), None)


@asynccontextmanager
async def open_browser():
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS) as browser,
    ):
        yield browser


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def sign_in(page, agent, token):
    await page.get_by_label("Agent").fill(agent)
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")


def asking(requests):
    """A tool's result that asks for these elicitations, given as their parameters by request id."""
    asked = {name: {"method": "elicitation/create", "params": params} for name, params in requests.items()}
    return {"resultType": "input_required", "inputRequests": asked}
