"""The runner reaches MCP tools, skills and resources through the `Toolhost` port.

A request holds everything that is needed to serve it, so any toolhost can. The exception is a server over
stdio: the toolhost finds it in the agent's settings, and a request gives only its name.
"""

from collections.abc import AsyncGenerator
from typing import Literal, Protocol

from newtapi.content import Approver, Parent
from newtapi.context import Key, McpServer, Page, PageRead, Retention
from newtapi.files import File
from newtcore.codec import JsonObject, Value

APPROVAL_SECONDS = 7 * 86_400


class Tool(Value, frozen=True):
    name: str
    description: str
    schema: JsonObject
    server: str
    retention: Retention = "durable"
    idempotent: bool = False
    invalidates: tuple[Key, ...] = ()
    optional: bool = False  # A turn does not wait when this tool's server is down.
    approval: Approver = "model"
    approval_seconds: int = APPROVAL_SECONDS
    reply: str = ""  # It names the argument that holds what the agent says to the person.
    ends_turn: bool = False

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.retention == "ephemeral"


class ServedSkill(Value, frozen=True):
    name: str  # It has the form {server}/{skill path}.
    description: str
    server: str


class Servers(Value, frozen=True):
    """These are the MCP servers that one version of an agent's bootstrap lists.

    The servers that `server.toml` declares are not among them, since the toolhost knows those itself.
    """

    agent: str
    version: str
    listed: tuple[McpServer, ...]


Availability = Literal[
    "up",
    "down",  # The server is optional, and did not answer.
    "needs_token",  # The server wants a session's token, and got none that it accepts.
]


class ServerState(Value, frozen=True):
    name: str
    state: Availability = "up"


class ToolSet(Value, frozen=True):
    digest: str  # It is a hash of everything that the servers listed.
    tools: tuple[Tool, ...] = ()  # They are in the order of the servers, then by name.
    skills: tuple[ServedSkill, ...] = ()  # They are sorted by name.
    instructions: str = ""  # These are the instructions of the first server that is up.
    servers: tuple[ServerState, ...] = ()  # Only the servers that are up have tools and skills here.
    ttl_ms: int = 0  # The tools must be listed again after this time. Zero means no limit.


class Input(Value, frozen=True):
    """These are the answers to a tool's questions. They are sent when the tool is called again."""

    answers: JsonObject  # It maps each request's id to the form's fields, or to "decline".
    state: str | None = None


class ToolRequest(Value, frozen=True):
    server: str
    name: str
    arguments: JsonObject
    retention: Retention  # The toolhost refuses the call if this or `idempotent` is out of date.
    idempotent: bool
    idempotency_key: str
    traceparent: str
    input: Input | None = None
    token: str = ""  # It is the session's token for this server, and must never be stored or logged.


class CallGroup(Value, frozen=True):
    """The toolhost runs the calls of one group concurrently."""

    servers: Servers
    session: str
    calls: tuple[ToolRequest, ...]
    skills_loaded: tuple[str, ...] = ()
    pages_read: tuple[PageRead, ...] = ()
    # Pseudonyms for third-party servers are hashed with this key. It is empty in turns that version 0.1.0
    # began.
    pseudonym_key: bytes = b""
    tenant: str | None = None
    parent: Parent | None = None
    files: tuple[File, ...] = ()  # The turn has received these files so far.


# The last line of a question's text starts with this. It is left out where the model may not relay an answer.
RELAY_HINT = "Ask the person. Once they have answered, call the tool again with the same arguments plus "


class InputRequired(Value, frozen=True):
    requests: JsonObject  # It maps each request's id to the params of an MCP elicitation.
    state: str | None = None


Status = Literal[
    "ok",
    "error",  # The server reported a failure, or the toolhost refused to send the call.
    "question",  # The tool did nothing, because it wants to ask the person first.
    "unreached",  # The call was not sent, because the server cannot be reached.
    "broken",  # The call may have started, but the connection was lost.
    "unknown",  # The call may have started, and must not be repeated. It timed out, or its task failed.
    "unauthorized",  # The call did not run, because the server accepts no token of this session.
]


class Attachment(Value, frozen=True):
    """An attachment is an image, a recording or a document in a tool's result."""

    name: str
    media_type: str
    data: bytes


class ToolOutcome(Value, frozen=True):
    status: Status
    # The model reads this. For the last four values of `Status` it gives only the cause of the failure, and
    # the runner adds advice on what to do.
    content: str
    summary: str | None = None
    # The result says that pages under these keys are stale. The runner adds the keys in `Tool.invalidates`.
    invalidate: tuple[Key, ...] = ()
    pages: tuple[Page, ...] = ()
    question: InputRequired | None = None
    stale: bool = False  # The caller's list of tools is out of date.
    ends_turn: bool = False
    timers: JsonObject | None = None  # These are `TimerChanges`, which the toolhost has checked.
    attachments: tuple[Attachment, ...] = ()


class CallListener(Protocol):
    """The toolhost reports on a group's calls through this. `index` is a call's position in the group."""

    def progress(self, index: int, message: str) -> None: ...

    def became_task(self, index: int, task: str) -> None:
        """The server runs this idempotent call as an MCP task.

        The task is left running if the call is interrupted, so that a repeat of the call can find it.
        """

    def finished(self, index: int, outcome: ToolOutcome) -> None: ...


class Resource(Value, frozen=True):
    uri: str
    key: Key


class Resources(Value, frozen=True):
    listed: tuple[Resource, ...]  # These are all of the session's resources.
    pages: tuple[Page, ...]  # These are only the resources that were asked for.


class Toolhost(Protocol):
    """Each method raises `Unavailable` when it cannot do its work."""

    async def load(self, servers: Servers, credentials: dict[str, str]) -> ToolSet:
        """Connect to the servers and list their tools. A server that wants a token gets `credentials`."""

    async def until_stale(self, servers: Servers, digest: str) -> None:
        """Wait until the servers' tools may differ from the list that has this digest."""

    async def call(self, group: CallGroup, listener: CallListener) -> None:
        """Make each call once, and report each outcome as it comes. Cancelling cancels the calls.

        `Unavailable` means that the connection to the toolhost was lost. Unless the error is `NotSent`, any
        call without an outcome may have started.
        """

    async def cancel_task(self, servers: Servers, server: str, task: str, token: str) -> None:
        """Ask the server to stop a task that `became_task` named. The request is not retried."""

    async def read_skill(self, servers: Servers, name: str, file: str | None) -> str:
        """Return the skill's verified text. Raises `Invalid` for a refused path or a failed check."""

    async def read_resources(
        self, servers: Servers, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> Resources:
        """List the resources of an MCP-only agent's server, and read those under one of these `keys`."""

    def watch_resources(
        self, servers: Servers, session: str, uris: tuple[str, ...], tenant: str | None = None
    ) -> AsyncGenerator[str | None, None]:
        """Yield None once subscribed, and then each changed resource's URI, or None if the list changed.

        The stream ends at once if the server has no subscriptions, and raises `Unavailable` if it is cut.
        """
