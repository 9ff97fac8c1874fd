"""A model's proposal, and the answer to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from callwarden.tools._envelope import read as read_envelope

Api: TypeAlias = Literal["responses", "chat", "anthropic", "gemini"]
Status: TypeAlias = Literal["succeeded", "failed", "unknown", "awaiting_approval", "accepted"]


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call that a model proposes."""

    id: str
    """The id that the model gave it. Its result is sent back under this id."""
    name: str
    """The tool's name, as the model wrote it."""
    arguments: str | Mapping[str, Any]
    """JSON text or a mapping, not yet validated."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """The answer to one call."""

    call_id: str
    """The id of the call that it answers."""
    tool: str
    """The declared name, or what the model sent when no tool has that name."""
    status: Status
    """Only "succeeded" means that it is done. An "unknown" write may have happened."""
    output: str
    """The envelope that the model reads, as JSON text."""
    code: str | None = None
    """The envelope's error code; None on success."""
    operation_id: str | None = None
    """For a write, the id of its operation. None for a read, and for a call that was refused before it had one."""
    _write: bool = field(default=False, repr=False, compare=False)
    _sent: str | Mapping[str, Any] = field(default="{}", repr=False, compare=False)
    _about: tuple[str | None, str | None] = field(default=(None, None), repr=False, compare=False)
    """Digests of its resource and of its key, where they are known."""
    _shows: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The ids of the operations whose success it tells the model of."""

    def to_item(self, api: Api) -> dict[str, Any]:
        """This result as an item of the next request's history. Raises ValueError for an unknown `api`.

        For "anthropic" it is one block, and for "gemini" one part. Put those of a turn in one user message, in order.
        """
        return _write_item(self, api)

    @property
    def _envelope(self) -> dict[str, Any]:
        return read_envelope(self.output)


_write_item: Callable[[Result, Api], dict[str, Any]]


def set_item_writer(writer: Callable[[Result, Api], dict[str, Any]]) -> None:
    """Supply the function behind `Result.to_item`.

    Only `callwarden.wire` knows the format of each API, and this layer may not import it. So that package calls this
    once, while `callwarden` is being imported.
    """
    global _write_item
    _write_item = writer
