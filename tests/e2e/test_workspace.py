"""Pages: how the model reads them, and when newt fetches them again."""

from aiohttp import web

from newtkit.scripted import Call
from support.mcp_servers import text
from support.world import both_versions
from support.world_agent import Gate, page, read


def glob(pattern):
    return Call("glob", {"pattern": pattern})


def grep(pattern, **arguments):
    return Call("grep", {"pattern": pattern, **arguments})


def fetched(agent):
    return [body["keys"] for body in agent.asked("pages")]


def rewrites(agent, pages, /, **meta):
    """A tool's handler that changes the app's pages, and answers with this `_meta`."""

    def handler(call):
        agent.pages = pages
        return text("Saved.", _meta={f"newt/{name}": value for name, value in meta.items()})

    return handler


async def test_the_model_reads_lists_and_searches_pages_that_came_with_the_turn(agent, ana):
    agent.pages = [
        page("tasks.md", "one\ntwo milk\nthree\n"),
        page("notes/2026/may.md", "Milk is out\n"),
        page("notes/home.md", "no milk\n"),
    ]

    turn = await ana.turn(
        [
            glob("*.md"),
            glob("notes/*"),
            glob("notes/**"),
            grep("milk"),
            grep("(?i)milk", glob="notes/2026/*"),
        ],
        [read("tasks.md", offset=2, limit=1), read("task.md"), grep("(")],
        "OK.",
    )

    *found, lines, missing, invalid = turn.results
    assert found == [
        "tasks.md",
        "notes/home.md",
        "notes/2026/may.md\nnotes/home.md",
        "notes/home.md:1:no milk\ntasks.md:2:two milk",
        "notes/2026/may.md:1:Milk is out",
    ]
    assert lines.startswith("two milk\n") and "three" not in lines
    assert "tasks.md" in missing and "not valid" in invalid
    assert fetched(agent) == []


async def test_a_long_page_comes_as_a_marked_excerpt_that_says_how_to_read_on(agent, ana):
    agent.pages = [page("log.md", "".join(f"{n:099}\n" for n in range(1, 601)))]
    turn = await ana.turn(read("log.md"), read("log.md", offset=501), "OK.")
    assert turn.results[0].endswith("offset=501]") and len(turn.results[0]) < 50_100
    assert turn.results[1].split() == [f"{n:099}" for n in range(501, 601)]


async def test_lazy_pages_load_beside_the_first_model_call_and_the_first_read_waits(agent, ana):
    agent.lazy, agent.pages = True, [page("a.md", "Slow to render.")]
    agent.overrides["pages"] = loading = Gate(None)
    agent.script(read("a.md"), "OK.")

    event = await ana.post()
    await ana.frame("tool_started", name="read_file")
    assert await loading.reached() == {"session": "ana", "keys": [[]]}
    loading.open()
    await ana.ended(event)

    assert agent.seen[1].last_results[0].content == "Slow to render."
    assert len(fetched(agent)) == 1


async def test_a_failed_lazy_load_is_the_answer_to_every_read_of_that_turn(agent, ana):
    agent.context, agent.pages = {"pages": None}, [page("a.md", "Text.")]
    agent.overrides["pages"] = lambda body: web.Response(status=500, text="Disk full.")

    turn = await ana.turn(read("a.md"), [glob("*"), grep("x")], "OK.")

    assert ["Disk full." in result for result in turn.results] == [True] * 3
    assert len(fetched(agent)) == 1
    agent.overrides.clear()
    assert (await ana.turn(read("a.md"), "OK.")).results == ["Text."]


@both_versions
async def test_a_tool_makes_pages_stale_by_key_prefix_and_a_read_fetches_only_its_own(agent, ana):
    keys = {"a.md": ["customer", "a"], "b.md": ["customer", "b"], "c.md": ["customers"], "d.md": ["d"]}
    agent.pages = [page(path, "old", key=key) for path, key in keys.items()]
    new = [page(path, "new", key=key) for path, key in keys.items()]
    agent.mcp.tool("save", rewrites(agent, new, invalidate=[["d"]]), invalidates=[["customer"]])

    turn = await ana.turn(Call("save"), [read("a.md"), read("c.md")], grep("new"), "OK.")

    assert turn.results == [
        "Saved.\n(workspace pages changed: a.md, b.md, d.md)",
        *("new", "old"),
        "a.md:1:new\nb.md:1:new\nd.md:1:new",
    ]
    assert fetched(agent) == [[["customer", "a"]], [["customer", "b"], ["d"]]]


async def test_a_refetch_deletes_missing_pages_adds_new_ones_and_leaves_the_rest(agent, ana):
    agent.pages = [page("a.md", "old", key=["k"]), page("gone.md", "old", key=["k"]), page("other.md", "old")]
    answer = [page("a.md", "new", key=["k"]), page("added.md", "new", key=["k"]), page("other.md", "unasked")]
    agent.overrides["pages"] = {"pages": answer}
    agent.mcp.tool("save", invalidates=[["k"]])

    turn = await ana.turn(Call("save"), read("a.md"), grep("."), "OK.")

    assert turn.results[-1] == "a.md:1:new\nadded.md:1:new\nother.md:1:old"


async def test_a_refetch_that_breaks_the_page_rules_fails_the_read_and_the_page_stays_stale(agent, ana):
    agent.pages = [page("a.md", "old")]
    answers = iter([[page("a.md", "x"), page("a.md", "y")], [page("a.md", "new")]])
    agent.overrides["pages"] = lambda body: {"pages": next(answers)}
    agent.mcp.tool("save", invalidates=[["a"]])

    turn = await ana.turn(Call("save"), read("a.md"), read("a.md"), "OK.")

    assert "failed" in turn.results[1] and turn.results[2] == "new"


async def test_a_page_that_was_read_is_refreshed_behind_and_an_overtaken_answer_is_discarded(agent, ana):
    agent.pages = [page("a.md", "first")]
    agent.mcp.tool("save", invalidates=[["a"]])
    agent.overrides["pages"] = in_flight = Gate({"pages": [page("a.md", "second")]})

    async def save_again(seen):
        await in_flight.reached()  # though the model has not read it again
        return Call("save")

    def read_again(seen):
        agent.overrides.clear()
        agent.pages = [page("a.md", "third")]
        in_flight.open()
        return read("a.md")

    turn = await ana.turn(read("a.md"), Call("save"), save_again, read_again, "OK.")

    assert turn.results[-1] == "third"


@both_versions
async def test_pages_in_a_result_need_no_refetch(agent, ana):
    agent.pages = [page("a.md", "old")]
    fresh = [page("a.md", "new"), page("made.md", "made")]
    agent.mcp.tool("save", rewrites(agent, fresh, pages=fresh), invalidates=[["a"]])

    turn = await ana.turn(Call("save"), [read("a.md"), read("made.md")], "OK.")

    assert turn.results == ["Saved.\n(workspace pages changed: a.md, made.md)", "new", "made"]
    assert fetched(agent) == []


@both_versions
async def test_an_error_result_changes_no_page_and_its_summary_is_ignored(agent, ana):
    agent.pages = [page("a.md", "old")]
    meta = {"newt/summary": "Saved.", "newt/invalidate": [["a"]], "newt/pages": [page("a.md", "new")]}
    agent.mcp.tool("save", lambda call: text("No.", isError=True, _meta=meta), invalidates=[["a"]])

    turn = await ana.turn(Call("save"), read("a.md"), "OK.")

    assert turn.results == ["No.", "old"] and fetched(agent) == []
    assert "error: No." in await ana.history()


@both_versions
async def test_malformed_result_meta_is_dropped_whole_and_every_page_goes_stale(agent, ana):
    agent.pages = [page("a.md", "old"), page("b.md", "old")]
    new = [page("a.md", "new"), page("b.md", "new")]
    handler = rewrites(agent, new, summary="Summary.", invalidate="a", pages=[page("a.md", "ignored")])
    agent.mcp.tool("muddle", handler)

    turn = await ana.turn(Call("muddle"), grep("."), "OK.")

    assert turn.results[0].startswith("Saved.") and "malformed" in turn.results[0]
    assert turn.results[1] == "a.md:1:new\nb.md:1:new" and fetched(agent) == [[[]]]
    assert (await ana.history())[2].startswith("result: Saved.")
    assert "'muddle' returned a malformed" in agent.world.newt.log


async def test_tools_learn_the_versions_that_the_model_saw_whatever_was_refreshed_since(agent, ana):
    agent.pages = [page("b.md", "milk", "1"), page("a.md", "tea", "1"), page("c.md", "jam", "1")]
    fresh = [page("b.md", "more milk", "2")]
    agent.mcp.tool("save", rewrites(agent, fresh, pages=fresh))
    agent.mcp.tool("act")

    await ana.turn([read("b.md"), grep("tea")], Call("save"), Call("act"), read("b.md"), Call("act"), "OK.")
    await ana.turn(Call("act"), "OK.")

    reads = [[(p["path"], p["version"]) for p in call.meta["newt/pages_read"]] for call in agent.mcp.calls]
    assert reads == [*[[("a.md", "1"), ("b.md", "1")]] * 2, [("a.md", "1"), ("b.md", "2")], []]
