"""The chat's `/file PATH [TEXT]` command attaches a file to a message."""

import io
import shlex
from pathlib import Path

from newtcore.codec import clean
from newtcore.errors import Invalid
from newtkit.client import Session


async def attach(session: Session, arguments: str) -> tuple[str, str]:
    """Upload the file, and return its id and the text. The path is quoted or escaped as in a shell."""
    words = shlex.shlex(rest := io.StringIO(arguments), posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        path = Path(words.get_token() or "").expanduser()
        data = path.read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise Invalid(f"cannot read the file: {error}") from None
    uploaded = await session.upload(data, name=clean(path.name))
    return uploaded.id, clean(rest.read().strip())
