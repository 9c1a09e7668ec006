"""List the webhooks that an application has not accepted yet."""

from newt_gateway.names import SessionName
from newt_gateway.store import QueuedWebhook, WebhookStore
from newtapi.requests import WebhooksQuery
from newtapi.responses import Webhook, WebhookList


async def list_undelivered(store: WebhookStore, session: SessionName, query: WebhooksQuery) -> WebhookList:
    page = await store.undelivered(session, query.cursor, query.limit)
    return WebhookList(list(map(_webhook, page.items)), page.next)


def _webhook(queued: QueuedWebhook) -> Webhook:
    number, attempts, last_error, due_at, body = queued
    event_ids = [event.id for event in body.events]
    return Webhook(str(number), body.turn, body.outcome, event_ids, attempts, last_error, due_at)
