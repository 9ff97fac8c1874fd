"""A tool's contract: what a model is told about the tool, and what its callers rely on. Lint and diff work on these."""

from dataclasses import dataclass, field
from typing import Any


class ContractError(ValueError):
    """A document that cannot be read as contracts."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What is known of one tool.

    That depends on where it came from. A callwarden tool, or a lock file written from one, gives everything. A plain
    tool definition gives no version and no policy, and often no effect. None always means "not known".
    """

    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema of its arguments."""
    strict: bool | None
    effect: str | None = None
    """Either "read" or "write"."""
    version: int | None = None
    policy: dict[str, Any] | None = None
    """The options that govern its calls, such as `approval`, `scopes` and `key`. Those not set are left out."""
    wire_name: str | None = None
    """The name that the model is sent, if the API would refuse `name`."""
    typed: bool = False
    """Whether the schema comes from Python types, which changes how it is converted for strict mode."""
    mcp: bool = False
    """Whether it was read from an MCP definition."""
    annotations: dict[str, Any] = field(default_factory=dict)
    """MCP's hints, such as `readOnlyHint`."""
    namespace: str = ""
    """The group that holds it in a request to the Responses API."""
    deferred: bool = False
    """Whether it stays hidden from the model until the model searches for it."""
    api: str | None = field(default=None, compare=False)
    """The model API that it is sent to, if its agent or its definition shows that. It is no part of a lock."""

    @property
    def declared(self) -> bool:
        """Whether it is a callwarden tool. `parameters` is then the declared schema, and not the one that is sent."""
        return self.policy is not None
