"""This package holds the types of newt's public API. The services, the kit and the commands all use them.

- `requests` and `responses` are the event API's bodies and queries.
- `content` is what events and messages are made of.
- `frames` is the live feed.
- `context` is what an application tells newt about its agent.
- `records` describes a turn that has ended.

This package imports only msgspec, and ships with `newtkit`. A type's JSON is also its stored form and its
OpenAPI schema, so a field cannot be renamed, and a new one needs a default.
"""
