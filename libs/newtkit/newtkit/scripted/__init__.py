"""The scripted model is an HTTP server that answers from a script, and is as strict as a real host."""

from newtkit.scripted.cache import PromptCache
from newtkit.scripted.protocols import PROTOCOLS, check, render
from newtkit.scripted.rules import Refusal, Rules
from newtkit.scripted.script import Call, Failure, Reply
from newtkit.scripted.seen import Media, Message, ProtocolName, Result, Seen, Tool, Usage
from newtkit.scripted.server import Script, ScriptedModel
from newtkit.scripted.stand_in import stand_in, stand_in_app

__all__ = [
    "PROTOCOLS",
    "Call",
    "Failure",
    "Media",
    "Message",
    "PromptCache",
    "ProtocolName",
    "Refusal",
    "Reply",
    "Result",
    "Rules",
    "Script",
    "ScriptedModel",
    "Seen",
    "Tool",
    "Usage",
    "check",
    "render",
    "stand_in",
    "stand_in_app",
]
