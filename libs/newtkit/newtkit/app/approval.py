"""Ask the person for approval before a tool acts.

Nothing is stored. The request's state is a digest of the session, the call and the question, which any
replica can compute again. It is no secret and does not identify the caller, as the token does. It only
ensures that a yes counts for the very question that was asked.
"""

import json

import mcp_types as types

from newtkit.app.handlers import version_of

_REQUEST = "approval"
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "description": "True if the person said yes."}},
    "required": ["approve"],
}


class Unapproved(Exception):
    """This ends an unapproved call with `result`. As an exception, it also rolls back the transaction."""

    def __init__(self, result: types.InputRequiredResult | types.CallToolResult) -> None:
        self.result = result


def stop_if_declined(call: types.CallToolRequestParams) -> None:
    """Stop the call if the answer is no, even if the tool would now ask another question, or none."""
    match (call.input_responses or {}).get(_REQUEST):
        case types.ElicitResult(action="decline" | "cancel") | types.ElicitResult(content={"approve": False}):
            refusal = types.TextContent(text="The approver said no. Nothing was done.")
            raise Unapproved(types.CallToolResult(content=[refusal], is_error=True))


def require_approval(question: str, session: str, call: types.CallToolRequestParams) -> None:
    state = version_of(json.dumps([session, call.name, call.arguments or {}, question], sort_keys=True))
    match (call.input_responses or {}).get(_REQUEST):
        case types.ElicitResult(action="accept", content={"approve": True}) if call.request_state == state:
            return
    form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=question, requested_schema=_FORM))
    raise Unapproved(types.InputRequiredResult(input_requests={_REQUEST: form}, request_state=state))
