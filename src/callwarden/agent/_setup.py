"""What an `Agent` makes of its options. The steps of a run read them from here, and never from the agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from callwarden.agent._answer import AnswerCheck
from callwarden.agent._catalogue import Catalogue
from callwarden.agent._endpoint import Endpoint
from callwarden.agent._state import RunLimits
from callwarden.agent._summaries import Summarize
from callwarden.wire._translator import Fields

if TYPE_CHECKING:
    from callwarden.agent._search import ToolSearch
    from callwarden.runtime._runtime import Runtime
    from callwarden.tools._parameters import Shape


@dataclass(frozen=True, kw_only=True)
class Setup:
    """An agent's options, checked and prepared once, and shared by all its runs."""

    name: str
    runtime: Runtime
    endpoint: Endpoint
    catalogue: Catalogue
    search: ToolSearch | None
    instructions: str | None
    limits: RunLimits
    max_seconds: float | None
    max_history_tokens: int | None
    summarize: Summarize | None
    previous_id_field: str | None
    """The request field that names an earlier reply, if the agent should use it instead of resending the history."""
    answer_check: AnswerCheck
    receipts_instead: bool
    """Whether receipts take the place of the model's text while a write has not succeeded."""
    shape: Shape | None
    """Validates the answer, when the agent has an output type."""
    output_fields: Fields
    """The request fields that ask for that type."""
