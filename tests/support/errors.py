"""For tests whose promise is that nothing goes wrong behind the scenes."""

import gc
import logging
from contextlib import contextmanager


@contextmanager
def no_errors_logged(caplog):
    """A failed task is logged when it is collected, so what earlier tests left is kept from the collector."""
    gc.freeze()
    caplog.clear()
    try:
        yield
        assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []
    finally:
        gc.unfreeze()
