// Describes a session's status in a few words.

import { badge } from "./dom.js";
import { cachedShare, plural } from "./format.js";

export const isFailing = (status) => Boolean(status.last_error || status.dead_events || status.webhook_error);

export const webhookError = (status) => status.webhook_error && `Webhook: ${status.webhook_error}`;

export const errors = (status) => [status.last_error, webhookError(status)].filter(Boolean);

export const badges = (status) => [
  isFailing(status) && badge("bad", status.retry_at ? "retrying" : "failing"),
  status.rehearsal && badge("plain", "rehearsal"),
  status.paused && badge("warn", "paused"),
  status.running && !status.retry_at && badge("good", "running"),
];

/** What needs attention comes first, because a narrow list cuts the line short. */
export const summary = (status) =>
  [
    status.dead_events && `${status.dead_events} dead`,
    status.webhook_error && `${status.undelivered_webhooks} undelivered`,
    status.pending_events && `${status.pending_events} pending`,
    status.scheduled_events && plural(status.scheduled_events, "timer"),
    status.running_children && plural(status.running_children, "job"),
    plural(status.turns, "turn"),
    status.tenant,
    status.usage.input_tokens && `${cachedShare(status.usage)}% cached`,
  ]
    .filter(Boolean)
    .join(" · ");
