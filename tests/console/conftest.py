"""The console in headless Chromium, on a real `newt serve`."""

import asyncio
import os

import pytest
from playwright.async_api import expect

from support.browser import DESKTOP, find_chromium, open_browser, sign_in
from support.world import World
from support.world_session import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="package")
async def browser():
    if not find_chromium():
        reason = "the console's tests need Chromium: install it, or name it in the variable CHROMIUM"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    async with open_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
async def shared_world(browser, postgres):
    async with World(await postgres.create_database()) as world:
        yield world


@pytest.fixture
async def world(shared_world):
    async with shared_world.one_test() as world:
        yield world


@pytest.fixture
async def agent(world):
    return await world.agent("live")


@pytest.fixture
def ana(agent):
    return agent.session("ana")


@pytest.fixture(scope="package")
async def tab(browser):
    """One for all tests: a new one costs Chromium more than most tests do."""
    tab = await browser.new_page(timezone_id="Europe/Berlin", reduced_motion="reduce")
    tab.set_default_timeout(PATIENCE * 1000)
    return tab


async def delay_writes(route):
    """Make a test fail every time, and not rarely, if it goes on before the effect of a click has shown."""
    if route.request.method != "GET":
        await asyncio.sleep(0.1)
    await route.fallback()


@pytest.fixture
async def page(tab, world):
    """Fails the test on a script's error, a breach of the policy, or a request that should not be made."""
    problems, urls = [], []
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        # The browser also logs each refused request, which the console handles.
        "console": lambda line: "Failed to load" in line.text or problems.append(line.text),
        "request": lambda request: urls.append(request.url),
    }
    await tab.set_viewport_size(DESKTOP)
    await tab.route("**/v1/agents/**", delay_writes)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    urls.append(tab.url)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    await tab.unroute_all(behavior="ignoreErrors")  # of a request that is still on its way
    await tab.goto(f"{world.newt.url}/console/icon.svg")  # the same origin, with no script
    await tab.evaluate("sessionStorage.clear()")
    assert not problems
    for url in urls:
        assert url.startswith(
            (f"blob:{world.newt.url}/", f"{world.newt.url}/console", f"{world.newt.url}/v1/agents/")
        )
        assert not any(agent.token in url for agent in world.agents.values())


@pytest.fixture
def visit(page, world):
    """Signs in, at a session or at an agent's overview."""

    async def visit(place, name=""):
        agent, key = getattr(place, "agent", place), getattr(place, "key", None)
        await page.goto(f"{world.newt.url}/console" + (f"#session={key}" if key else ""))
        await page.get_by_label("Your name").fill(name)
        await sign_in(page, agent.name, agent.token)
        await expect(page.locator(".connection.open" if key else ".totals")).to_be_visible()

    return visit
