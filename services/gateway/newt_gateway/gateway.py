"""`Gateway` bundles the use cases for the HTTP and gRPC adapters, which must check `access` first."""

from typing import NamedTuple

from newt_gateway.access import Access
from newt_gateway.allowances import Allowances
from newt_gateway.approvals import OpenApprovals
from newt_gateway.chat import Chats
from newt_gateway.feeds import Feeds
from newt_gateway.files import Files
from newt_gateway.inbox import Inboxes
from newt_gateway.sessions import Sessions
from newt_gateway.store import SessionStore, WebhookStore
from newt_gateway.takeover import Takeover
from newt_gateway.tenants import Tenants
from newt_gateway.timers import Timers
from newt_gateway.usage import Ledger


class Gateway(NamedTuple):
    access: Access
    allowances: Allowances
    approvals: OpenApprovals
    chat: Chats
    feeds: Feeds
    inbox: Inboxes
    sessions: Sessions
    takeover: Takeover
    tenants: Tenants
    timers: Timers
    files: Files
    # An operation that has no rules of its own calls one of these stores directly.
    store: SessionStore
    webhooks: WebhookStore
    ledger: Ledger
