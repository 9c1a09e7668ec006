"""A file is an attachment that is stored in a session."""

import re

from newtapi.base import Value

MAX_EVENT_FILES = 20
FILE_ID = re.compile(r"file_[0-9a-f]{16}")


class File(Value, frozen=True):
    id: str  # The id is a hash of the content, so a session stores the same bytes once.
    name: str
    media_type: str  # It is the sender's, unless newt has found a document that was declared as media.
    bytes: int

    @property
    def path(self) -> str:
        """The model finds the file under this path."""
        return f"files/{self.id}/{self.name}"
