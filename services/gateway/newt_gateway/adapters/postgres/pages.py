"""Read a long list in pages that are limited in both rows and bytes."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record

# A row may be as large as a request, and gRPC clients accept only 4 MiB.
_PAGE_BYTES = 1 << 20


def page_of(select: str, *, order: str, limit: str, size: str, page_bytes: int = _PAGE_BYTES) -> str:
    """Make a query for the first `limit` rows of `select`. It ends early once `size` sums to `page_bytes`.

    Each row gains the columns `bytes_before` and `more`, which says whether another row follows it.
    """
    return f"""
        SELECT * FROM (
            SELECT *, lead(1) OVER w IS NOT NULL AS more, sum({size}) OVER w - {size} AS bytes_before
            FROM ({select}) found WINDOW w AS (ORDER BY {order} ROWS UNBOUNDED PRECEDING)
            ORDER BY {order} LIMIT {limit}
        ) page WHERE bytes_before < {page_bytes} ORDER BY {order}
    """


def next_cursor(page: Sequence[Record], column: str) -> Any:
    """Return the column of the page's last row, or None if no page follows."""
    return page[-1][column] if page and page[-1]["more"] else None
