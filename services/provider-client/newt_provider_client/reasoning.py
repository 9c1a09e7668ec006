"""Choose which of a turn's reasoning state is sent back to a route.

A host signs its reasoning together with all of the prompt before it. So once a host has refused the turn's
reasoning and a call has succeeded without it, later calls must leave it out too. That call's reply starts
with a `fresh_start` marker, which is stored in the journal, so this service need remember nothing about the
session.
"""

from collections.abc import Sequence

from newtcore.prompt.messages import Message, Reasoning


def fresh_start(owner: str) -> Reasoning:
    return Reasoning(owner, "")


def replayable(scratch: Sequence[Message], owner: str | None) -> tuple[Message, ...]:
    """Return the messages with only the reasoning that `owner` made since its last fresh start."""
    kept = []
    for message in reversed(scratch):
        if message.role == "assistant" and (
            states := [part for part in message.parts if type(part) is Reasoning]
        ):
            parts = [
                part
                for part in message.parts
                if type(part) is not Reasoning or (part.route == owner and part.data)
            ]
            # Hosts refuse a message that ends with reasoning.
            while parts and type(parts[-1]) is Reasoning:
                parts.pop()
            if owner is not None and fresh_start(owner) in states:
                owner = None
            message = Message("assistant", tuple(parts))
        kept.append(message)
    return tuple(reversed(kept))
