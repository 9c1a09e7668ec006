"""List and read a server's skills (SEP-2640). No file is shown before it is checked against the listing."""

import logging
from typing import Any
from urllib.parse import unquote

import msgspec
from cachetools import LRUCache
from mcp.extensions.skills.client import SkillVerificationError, verify_file
from mcp.extensions.skills.types import EXTENSION_ID, MAX_RESOURCES_PER_SKILL, MAX_TOTAL_SIZE, Skill
from pydantic import ValidationError

from newt_toolhost.connection import Connection, Paged
from newt_toolhost.resources import read_text
from newtcore.errors import Invalid, Unavailable
from newtcore.ports.tools import ServedSkill

log = logging.getLogger(__name__)

MAIN_FILE = "SKILL.md"


class Tampered(Invalid):
    """A file is not the one that was listed, so the listing is out of date."""


class _Page(Paged[Any], kw_only=True):
    entries: list[Any] = msgspec.field(name="skills")  # Each is checked alone, so a bad one hides no other.


class SkillCatalog:
    """This holds the skills of one listing, and caches each file once it is verified."""

    def __init__(self, server: str, skills: dict[str, Skill]) -> None:
        self._server = server
        self._skills = dict(sorted(skills.items()))
        self._verified: LRUCache[tuple[str, str], str] = LRUCache(2 * MAX_TOTAL_SIZE, getsizeof=len)

    def __contains__(self, name: str) -> bool:
        return name in self._skills

    def offered(self) -> list[ServedSkill]:
        return [ServedSkill(name, skill.description, self._server) for name, skill in self._skills.items()]

    def manifest(self) -> list[Any]:
        return [skill.model_dump(exclude={"meta"}) for skill in self._skills.values()]

    async def read(self, connection: Connection, name: str, file: str | None) -> str:
        skill, path = self._skills[name], file or MAIN_FILE
        files = _files(skill)
        if {"", ".", ".."} & set(path.split("/")):
            raise Invalid(f"{path!r} is not a plain path inside the skill")
        if path not in files:
            raise Invalid(f"skill {name!r} has no file {path!r}")
        if (text := self._verified.get((name, path))) is None:
            text = self._verified[name, path] = await _fetch(connection, skill, path, files[path])
        others = "".join(f"- {other}\n" for other in sorted(files) if other != MAIN_FILE)
        if path != MAIN_FILE or not others:
            return text
        return (
            f"{text.rstrip()}\n\n<skill_files>\nRead one with load_skill and `file`:\n{others}</skill_files>"
        )


def _files(skill: Skill) -> dict[str, str]:
    """Map each file's path within the skill to its URI."""
    assert skill.resources != "dynamic"
    root = skill.uri.removesuffix(MAIN_FILE)
    return {unquote(file.uri.removeprefix(root)): file.uri for file in skill.resources}


async def _fetch(connection: Connection, skill: Skill, path: str, uri: str) -> str:
    text = await read_text(connection, uri, {})
    if text is None:
        raise Invalid(f"{path!r} is not a text file")
    try:
        verify_file(skill, uri, text.encode())
    except SkillVerificationError as error:
        raise Tampered(f"{path!r} failed its check: {error}") from None
    return text


async def list_skills(server: str, connection: Connection) -> SkillCatalog:
    skills: dict[str, Skill] = {}
    if EXTENSION_ID in (connection.capabilities.extensions or {}):
        for entry in (await connection.list_all("skills/list", {}, _Page)).entries:
            try:
                skill = _checked(entry)
            except Invalid as error:
                uri = entry.get("uri") if isinstance(entry, dict) else None
                log.warning("MCP server %r: leaving out skill %r: %s", server, uri, error)
                continue
            path = skill.uri.partition(":")[2].lstrip("/").removesuffix(f"/{MAIN_FILE}")
            name = f"{server}/{path}"
            if skills.setdefault(name, skill) != skill:
                raise Unavailable(f"two skills share the name {name!r}")
    return SkillCatalog(server, skills)


def _checked(entry: object) -> Skill:
    try:
        skill = Skill.model_validate(entry, by_name=False)
    except ValidationError as error:
        raise Invalid(repr(error.errors()[0]["msg"])) from None
    if skill.resources == "dynamic":
        raise Invalid("its files are dynamic, so they cannot be verified")
    if len(skill.resources) > MAX_RESOURCES_PER_SKILL:
        raise Invalid(f"it has more than {MAX_RESOURCES_PER_SKILL} files")
    if sum(file.size for file in skill.resources) > MAX_TOTAL_SIZE:
        raise Invalid(f"it is larger than {MAX_TOTAL_SIZE >> 20} MiB")
    return skill
