"""This folder holds the current text of each SQL function, and their composite types in `types.sql`.

`changes.txt` gains a line whenever a file changes, so its length says which of two newts has the newer
functions. `scripts/sql` adds the lines, and a test fails until it has.
"""

import re
from functools import cache
from hashlib import sha256
from importlib.resources import files

_FOLDER = files(__name__)
CHANGES = _FOLDER / "changes.txt"


@cache
def version() -> int:
    return len(CHANGES.read_text("utf-8").splitlines())


def sources() -> dict[str, str]:
    """Return each file's text, by its name without `.sql`."""
    found = (file for file in _FOLDER.iterdir() if file.name.endswith(".sql"))
    return dict(sorted((file.name.removesuffix(".sql"), file.read_text("utf-8")) for file in found))


def unrecorded_changes() -> list[str]:
    """Return the lines that `changes.txt` lacks, for files that were added, edited or removed."""
    recorded = dict(line.split() for line in CHANGES.read_text("utf-8").splitlines())
    digests = {name: sha256(text.encode()).hexdigest()[:12] for name, text in sources().items()}
    current = dict.fromkeys(recorded, "removed") | digests
    return [f"{name} {digest}" for name, digest in current.items() if recorded.get(name) != digest]


def replacing(old_names: list[str], old_types: str) -> str:
    """Return a script that replaces the installed functions with these, and records their version."""
    functions = sources()
    types = functions.pop("types")
    script = [f"DROP FUNCTION IF EXISTS {name}" for name in old_names]
    # Unchanged types stay, so that older runners can finish their turns.
    if types != old_types:
        script += [f"DROP TYPE {name}" for name in reversed(re.findall(r"CREATE TYPE (\w+)", old_types))]
        script.append(types)
    script += [
        "SET LOCAL check_function_bodies = off",  # A function may then call one that is created later.
        *functions.values(),
        "DELETE FROM newt_functions",
        f"INSERT INTO newt_functions VALUES ({version()}, ARRAY{list(functions)}, $t${types}$t$)",
    ]
    return "\n;\n".join(script)
