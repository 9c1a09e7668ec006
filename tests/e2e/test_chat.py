"""`/chat` and `EventSource`, as the AI SDK and a page use them."""

import asyncio

import pytest

from newtkit.scripted import Call, Failure, Reply
from support.ai_sdk import open_node
from support.mcp_servers import approval
from support.world_agent import Gate

either_way = pytest.mark.parametrize("kind", ["live", "plain"])


@pytest.fixture(scope="module")
async def node(tmp_path_factory):
    async with open_node(tmp_path_factory.mktemp("page")) as node:
        yield node


@pytest.fixture
def kind():
    return "live"


@pytest.fixture
async def agent(world, kind):
    return await world.agent(kind)


class Window:
    def __init__(self, node):
        self.run = node.run

    async def begin(self, text):
        await self.run("page.sent.push(page.chat.sendMessage({ text }))", text=text)

    async def settled(self):
        return await self.run("await Promise.all(page.sent); return page.chat.shown")

    async def send(self, text):
        await self.begin(text)
        return await self.settled()

    async def shows(self, text):
        await self.run("await until(() => page.chat.shown.at(-1).includes(text))", text=text)

    async def headers(self):
        return {"Authorization": f"Bearer {await self.run('return page.token')}"}

    async def error(self):
        return await self.run("return page.chat.error?.message")


@pytest.fixture
async def window(node, world, ana):
    token = (await ana.request("POST", "/tokens", expect=201))["token"]
    await node.run(
        "Object.assign(page, { url, token, chat: new Chat(url, token), sent: [] })",
        url=world.newt.url + ana.path,
        token=token,
    )
    yield Window(node)
    assert token not in world.newt.log


@either_way
async def test_a_chat_shows_each_reply_once_and_a_repeat_runs_no_turn(window, agent, ana):
    agent.mcp.tool("look", lambda call: "secret")
    agent.script(
        Reply("Let me look.", [Call("look", {"for": "secret"})]), Reply("Found 😀\nit.", chunk_size=3)
    )
    first = [["user", "Where is it?"], ["assistant", "Let me look.", "Found 😀\nit."]]
    assert await window.send("Where is it?") == first
    agent.script("You are welcome.")
    both = [*first, ["user", "Thanks."], ["assistant", "You are welcome."]]
    assert await window.send("Thanks.") == both
    assert "secret" not in await window.run("return JSON.stringify(page.chat.messages)")

    again = "await page.chat.regenerate({ messageId: page.chat.messages[1].id }); return page.chat.shown"
    assert await window.run(again) == first
    assert (await window.error(), len(await ana.turns())) == (None, 2)

    agent.script("In the hall.")
    edit = "await page.chat.sendMessage({ text: 'And now?', messageId: page.chat.messages[0].id })"
    assert await window.run(f"{edit}; return page.chat.shown") == [
        ["user", "And now?"],
        ["assistant", "In the hall."],
    ]


async def test_text_streams_and_an_attempt_that_fails_is_taken_back(window, agent):
    cut = asyncio.Event()
    agent.script(Failure(after=Reply("Half a th", hold=cut)), "A whole thought.")
    await window.begin("Think.")
    await window.shows("Half a th")
    cut.set()
    assert await window.settled() == [["user", "Think."], ["assistant", "A whole thought."]]


@either_way
async def test_a_second_message_takes_the_answer_over_and_a_signal_does_not(window, agent, ana):
    agent.mcp.tool("look", looking := Gate())
    agent.mcp.tool("book", booking := Gate())
    agent.script(Call("look"), Call("book"), "Friday it is.")
    await window.begin("Book Monday.")
    await looking.reached()
    await window.begin("No, Friday.")
    await ana.frame("received", nth=2)
    await agent.world.runner_has_heard()
    looking.open()
    await booking.reached()
    await ana.post("The calendar changed.", kind="signal")
    await agent.world.runner_has_heard()
    booking.open()

    assert await window.settled() == [
        ["user", "Book Monday."],
        ["user", "No, Friday."],
        ["assistant", "Friday it is."],
    ]


async def test_a_chat_never_shows_the_turn_that_was_running_before_it(window, agent, ana):
    agent.script(ana.once_followed(Reply("A reminder.", hold=(written := asyncio.Event()))), "Hello.")
    await ana.post("It is time.", kind="signal")
    await ana.frame("text_delta")
    await window.begin("Hi.")
    await ana.frame("received", nth=2)
    written.set()
    assert await window.settled() == [["user", "Hi."], ["assistant", "Hello."]]


async def test_a_failure_names_only_its_code_and_trying_again_works(window, agent):
    agent.script(Failure(400, "secret"), "Here I am.")
    await window.send("Hello?")
    assert await window.error() == "The agent could not answer (model_rejected)."

    shown = await window.run("await page.chat.regenerate(); return page.chat.shown")
    assert (shown, await window.error()) == ([["user", "Hello?"], ["assistant", "Here I am."]], None)


async def test_a_chat_waits_out_an_outage(window, agent, ana):
    agent.otherwise = Failure(401)
    await window.begin("Hello?")
    await window.run("await until(() => page.chat.data.some((part) => part.data.state === 'retrying'))")
    agent.otherwise = "Back again."
    await ana.post("The key is mended.", kind="signal")  # ends the backoff
    assert await window.settled() == [["user", "Hello?"], ["assistant", "Back again."]]


async def test_a_chat_ends_without_an_error_when_cancelled_or_held(window, agent, ana):
    agent.script(thinking := Gate())
    await window.begin("One.")
    await thinking.reached()
    await ana.request("POST", "/cancel", expect=202, headers=await window.headers())
    assert (await window.settled(), await window.error()) == ([["user", "One."]], None)

    await ana.idle()
    await ana.request("POST", "/pause")
    assert await window.send("Two.") == [["user", "One."], ["user", "Two."]]
    assert await window.run("return [page.chat.status, page.chat.data.at(-1).data.state]") == [
        "ready",
        "held",
    ]


async def test_a_page_that_was_reloaded_gets_the_answer_that_is_to_come(window, agent):
    agent.script(thinking := Gate("Still here."))
    await window.begin("Hello?")
    await thinking.reached()
    await window.run("""
        await page.chat.stop();
        page.chat = new Chat(page.url, page.token, { id: page.chat.id });
        page.sent.push(page.chat.resumeStream());
        await until(() => page.chat.status === "submitted");
    """)
    thinking.open()
    assert await window.settled() == [["assistant", "Still here."]]
    await window.run("await page.chat.resumeStream()")
    assert (await window.settled(), await window.error()) == ([["assistant", "Still here."]], None)


async def test_a_page_answers_an_approval_and_follows_the_outcome(window, agent, ana):
    agent.mcp.tool("pay", lambda call: "Paid." if call.params.get("inputResponses") else approval("Pay 40?"))
    pay = Call("pay", {"iban": "secret"})
    agent.script(pay, "Please confirm.", pay, "It is paid.")
    await window.send("Pay the bill.")
    [asked] = await window.run("return page.chat.lastMessage.parts.filter((p) => p.type === 'data-approval')")
    assert (asked["data"]["requests"]["confirm"]["message"], "secret" in str(asked)) == ("Pay 40?", False)

    answer = {"answers": {"confirm": {"approved": True}}}
    await ana.request("POST", f"/approvals/{asked['id']}", answer, expect=202, headers=await window.headers())
    assert await window.run("""
        const replies = [];
        const feed = follow(page.url, page.token, (text) => replies.push(text));
        await until(() => replies.length === 2);
        feed.close();
        return replies;
    """) == ["Please confirm.", "It is paid."]
    assert agent.mcp.calls[-1].params["inputResponses"]["confirm"]["content"] == {"approved": True}


async def test_a_file_reaches_the_model(window, ana):
    ana.agent.script("Read.")
    file = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain,hi"}
    await window.run("await page.chat.sendMessage({ text: 'Read it.', files: [file] })", file=file)
    assert ana.agent.seen[-1].last_user_text.endswith(")]\nhi")
