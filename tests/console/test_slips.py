"""An operator's slip, or a race with another operator, must not do something that nobody meant."""

import asyncio

from playwright.async_api import expect

from newtkit.scripted import Call, Failure
from support.browser import PHONE, button, region
from support.mcp_servers import approval
from support.world_agent import OUTWARD, Gate

PAY = Call("pay", {"euros": 85})


def pay(call):
    return "Paid." if call.params.get("inputResponses") else approval("Pay?")


async def press(page, target):
    """Click it, and return a function that clicks the same place again."""
    await target.hover()
    box = await target.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    await page.mouse.click(*place)
    return lambda: page.mouse.click(*place)


async def test_a_draft_keeps_its_sender_its_id_and_its_order(page, visit, agent, ana):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    async def look_elsewhere():
        await page.locator("nav a", has_text="ben").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("ben")
        await page.go_back()
        await expect(page.get_by_role("heading", level=1)).to_have_text("ana")

    for session in (ana, agent.session("ben")):
        await session.request("POST", "/pause")
    await visit(ana, name="Desk 2")
    box, outbox = page.get_by_label("Message"), page.locator(".outbox li")
    await page.get_by_label("Send", exact=True).select_option("staff")
    await box.fill("Support here.")
    await look_elsewhere()
    await box.press("Enter")
    await expect(page.locator(".history .staff small")).to_contain_text("Staff · Desk 2 · ")
    await expect(page.locator(".history .staff time")).to_be_visible()

    await page.get_by_label("Send", exact=True).select_option("message")
    await page.route("**/events", lose_the_answer, times=1)
    await box.fill("Once.")
    await box.press("Enter")
    await expect(outbox).to_contain_text("The gateway does not answer.")
    await button(outbox, "Edit").click()
    await look_elsewhere()

    async def slowly(route):
        await slow.wait()
        await route.continue_()

    slow = asyncio.Event()
    await page.route("**/events", slowly, times=1)
    await box.press("Enter")
    await box.fill("Twice.")
    await box.press("Enter")
    await expect(outbox).to_contain_text(["Once.", "Twice."])
    slow.set()
    await expect(outbox).to_have_count(0)
    assert [event["text"] for event in await ana.events("pending")] == ["Once.", "Twice."]
    assert await ana.history() == ["assistant: Support here."]

    agent.otherwise = "OK."
    await ana.request("POST", "/resume")
    await ana.frame("turn_completed")
    assert "Support here." in agent.seen[0].text and "Desk 2" not in agent.seen[0].text


async def test_a_second_press_does_not_act_on_what_slid_under_the_pointer(page, visit, agent, ana):
    for words in ("First.", "Second."):
        await ana.turn(Failure(400, "Blocked."), text=words, fails="model_rejected")
    await ana.idle()
    await visit(ana)
    await page.evaluate("performance.now = () => 0")  # however slow the machine, each second press is quick
    posted = []
    await page.route("**/ana/**", lambda route: (posted.append(route.request), route.continue_())[1])
    await expect(page.locator(".turn summary b")).to_have_text(["Second.", "First."])

    again = await press(page, button(page, "Pause"))
    await expect(button(page, "Resume").and_(page.locator(":not([aria-busy])"))).to_be_visible()
    await again()
    await page.keyboard.press("Enter")

    await page.get_by_role("button", name="Inbox").click()
    dead = region(page, "Dead events").get_by_role("listitem")
    again = await press(page, button(dead.first, "Retry"))
    await expect(dead).to_have_count(1)
    await page.keyboard.press("Enter")
    await again()

    agent.script(thinking := Gate())
    await ana.request("POST", "/resume")
    await thinking.reached()
    await page.set_viewport_size(PHONE)
    await button(page, "Conversation").click()
    again = await press(page, button(page, "Cancel turn"))
    await expect(button(page, "Cancel turn")).to_be_hidden()
    await again()
    await expect(page.locator(".history")).to_contain_text("This turn was cancelled.")
    thinking.open()
    verbs = [request.url.partition("/ana/")[2] for request in posted if request.method == "POST"]
    assert verbs == ["pause", "events/m1/retry", "cancel"]


async def test_a_held_approval_is_named_before_resuming_and_a_late_decline_is_reported(
    page, visit, agent, ana
):
    async def another_operator_is_first(route):
        [question] = (await ana.request("GET", "/approvals"))["approvals"]
        answers = {"confirm": {"approved": True}}
        await ana.request("POST", f"/approvals/{question['id']}", {"answers": answers}, expect=202)
        await route.continue_()

    agent.mcp.tool("pay", pay, **OUTWARD)
    agent.script(PAY, asking := Gate("Please confirm."))
    await visit(ana)
    await ana.post("Pay the bill.")
    await expect(page.locator(".live .badge")).to_have_text("asked for approval")
    await button(page, "Pause").click()
    await expect(button(page, "Resume")).to_be_visible()  # or the message could steer the turn
    await ana.post("Hello?")
    await expect(page.locator(".pending small")).to_have_text(["Person · being answered", "Person · held"])
    asking.open()
    await expect(page.locator(".history .tool .badge")).to_have_text("asked for approval")

    await page.route("**/approvals/*", another_operator_is_first, times=1)
    await button(page, "Decline").click()
    await expect(page.locator(".approvals").get_by_role("alert")).to_contain_text(
        "Your decline for pay did not count. This approval already has another answer."
    )
    await expect(page.locator(".approval")).to_contain_text("Answered, not carried out yet")

    agent.script("It is paid.")
    await button(page, "Resume").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("what was held: 1 message.")
    await expect(dialog.locator(".banner")).to_contain_text("carried out whatever you choose")
    await expect(dialog.locator(".banner p")).to_contain_text("Answered pay")
    await dialog.get_by_role("checkbox").check()
    await button(dialog, "Resume").click()
    await expect(page.locator(".history")).to_contain_text("It is paid.")
    await expect(page.locator(".history .answer .prose")).to_contain_text("Answered pay: {")
    await expect(page.locator(".session")).not_to_contain_text("own words")
