import pytest

from newtapi.context import EVERY_PAGE, Page
from newtcore.workspace.freshness import Workspace


def page(path, version="1", key=None):
    return Page(key or tuple(path.split("/")), path, version, "")


def versions(workspace):
    return {path: each.version for path, each in workspace.pages.items()}


def test_invalidation_goes_by_key_prefix_and_a_refetch_by_exact_key():
    workspace = Workspace([page("c/profile"), page("c/orders"), page("cc")])
    assert workspace.invalidate((("c",),)) == ["c/profile", "c/orders"]
    assert workspace.plan_fetch(["cc"]) is None
    assert workspace.plan_fetch(["c/orders"]).keys == (("c", "orders"),)


def test_an_answer_replaces_deletes_and_adds_but_leaves_other_pages_alone():
    workspace = Workspace([page("a", key=("k",)), page("gone", key=("k",)), page("other")])
    workspace.invalidate((("k",),))
    workspace.receive(workspace.plan_fetch(["a"]), [page("a", "2"), page("new", "2"), page("other", "2")])
    assert (versions(workspace), workspace.stale) == ({"a": "2", "new": "2", "other": "1"}, set())


@pytest.mark.parametrize("answer", [[page("a", "2")], []])
def test_a_page_invalidated_during_its_refetch_stays_stale(answer):
    workspace = Workspace([page("a")])
    workspace.invalidate((("a",),))
    fetch = workspace.plan_fetch(["a"])
    workspace.invalidate((("a",),))
    workspace.receive(fetch, answer)
    assert (versions(workspace), workspace.stale) == ({"a": "1"}, {"a"})


def test_what_tools_do_during_a_lazy_load_outlasts_it():
    workspace = Workspace(None)
    fetch = workspace.plan_fetch([])
    workspace.change(workspace.clock, (("a",),), [page("b", "2")])
    workspace.receive(fetch, [page("a"), page("b"), page("c")])
    assert (versions(workspace), workspace.stale) == ({"a": "1", "b": "2", "c": "1"}, {"a"})


def test_invalidating_everything_also_finds_new_pages():
    workspace = Workspace([])
    workspace.invalidate(EVERY_PAGE)
    assert workspace.plan_fetch(["unknown"]).keys == EVERY_PAGE


def test_a_page_from_a_tool_is_fresh_unless_a_call_beside_it_touched_it_too():
    workspace = Workspace([page("a")])
    began = workspace.clock
    assert workspace.change(began, (("a",),), [page("a", "3")]) == ["a"]
    assert workspace.stale == set()
    workspace.change(began, (), [page("a", "2")])
    assert workspace.stale == {"a"}
