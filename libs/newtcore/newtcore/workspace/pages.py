"""Pages from an application are checked here before a turn uses them."""

from collections.abc import Iterable

from newtapi.context import Page
from newtcore.errors import Invalid


def check_pages(pages: Iterable[Page]) -> None:
    paths: set[str] = set()
    for page in pages:
        if not page.path:
            raise Invalid("a page has an empty `path`")
        if not page.key:
            raise Invalid(f"page {page.path!r} has an empty `key`", "a page has an empty `key`")
        if page.path in paths:
            raise Invalid(f"two pages have the path {page.path!r}", "two pages have the same path")
        paths.add(page.path)
