"""A model's proposal, and the answer to it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Api: TypeAlias = Literal["responses", "chat"]
Status: TypeAlias = Literal["succeeded", "failed", "unknown", "awaiting_approval"]


def check_api(api: str) -> None:
    if api not in ("responses", "chat"):
        raise ValueError(f'api is {api!r}; give "responses" or "chat".')


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call that a model proposes. `arguments` is JSON text or a mapping."""

    id: str
    name: str
    arguments: str | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The answer to one call. `output` is the envelope that the model reads, as JSON text."""

    call_id: str
    tool: str
    """The declared name, or what the model sent when no tool has that name."""
    status: Status
    output: str
    code: str | None = None
    """The envelope's error code; None on success."""
    operation_id: str | None = None
    _write: bool = field(default=False, repr=False, compare=False)
    _sent: str | Mapping[str, Any] = field(default="{}", repr=False, compare=False)
    _about: tuple[str | None, str | None] = field(default=(None, None), repr=False, compare=False)
    """Digests of its resource and of its key, where they are known."""

    def to_item(self, api: Api) -> dict[str, Any]:
        """This result as an item of the next request's history."""
        check_api(api)
        if api == "chat":
            return {"role": "tool", "tool_call_id": self.call_id, "content": self.output}
        return {"type": "function_call_output", "call_id": self.call_id, "output": self.output}

    @property
    def _envelope(self) -> dict[str, Any]:
        envelope: dict[str, Any] = json.loads(self.output)
        return envelope
