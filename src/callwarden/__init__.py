"""Run an LLM's function calls safely: a write happens once, and a failed call never becomes "Done."."""

from callwarden.agent._agent import Agent
from callwarden.agent._run import ModelError, Run, StreamEvent
from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._operation import Operation
from callwarden.runtime._events import Event
from callwarden.runtime._runtime import Runtime
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller, Context
from callwarden.tools._effects import Read, Retry, Write
from callwarden.tools._errors import DefinitionError, ToolError
from callwarden.tools._tool import Tool, tool

__all__ = [
    "Agent",
    "BusyError",
    "Call",
    "Caller",
    "Context",
    "DefinitionError",
    "Event",
    "LedgerError",
    "ModelError",
    "Operation",
    "Read",
    "Result",
    "Retry",
    "Run",
    "Runtime",
    "StreamEvent",
    "Tool",
    "ToolError",
    "Write",
    "tool",
]
