"""Run an LLM's function calls safely: a write happens once, and a failed call never becomes "Done."."""

from callwarden.agent._agent import Agent
from callwarden.agent._run import CallEvent, DoneEvent, ModelError, ResultEvent, Run, StreamEvent, TextEvent
from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._operation import Attempt, Decision, Operation
from callwarden.runtime._deletion import Deleted
from callwarden.runtime._events import Event
from callwarden.runtime._runtime import Runtime
from callwarden.runtime.receipts._receipt import Receipt
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller, Context
from callwarden.tools._effects import Read, Retry, Write
from callwarden.tools._errors import DefinitionError, ToolError
from callwarden.tools._later import Accepted, Rejected
from callwarden.tools._limits import Limit
from callwarden.tools._tool import Tool, tool
from callwarden.wire._types import Usage
from callwarden.worker._notices import Notice
from callwarden.worker._worker import Worker

__all__ = [
    "Accepted",
    "Agent",
    "Attempt",
    "BusyError",
    "Call",
    "CallEvent",
    "Caller",
    "Context",
    "Decision",
    "DefinitionError",
    "Deleted",
    "DoneEvent",
    "Event",
    "LedgerError",
    "Limit",
    "ModelError",
    "Notice",
    "Operation",
    "Read",
    "Receipt",
    "Rejected",
    "Result",
    "ResultEvent",
    "Retry",
    "Run",
    "Runtime",
    "StreamEvent",
    "TextEvent",
    "Tool",
    "ToolError",
    "Usage",
    "Worker",
    "Write",
    "tool",
]
