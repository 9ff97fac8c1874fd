"""What a model's server sends, in one shape for every API. Translators build these, and the library reads them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from callwarden.tools._calls import Call
from callwarden.wire._endings import Ending

if TYPE_CHECKING:
    from callwarden.wire._translator import Translator

Item: TypeAlias = dict[str, Any]
"""One member of a history, in its API's own format: a message, a call, a result or a block of reasoning."""

Objection: TypeAlias = Literal["too_long", "reasoning", "prompt", "history", "other"]
"""What a server objects to when it refuses a request for what the request holds.

    too_long    It does not fit the context window.
    reasoning   The server cannot read reasoning that is sent back to it.
    prompt      A message breaks a content policy, or has an image or a file that the server cannot use.
    history     Some item of the history is invalid.
    other       The server does not say, or names something else.
"""

Feature: TypeAlias = Literal["forced_call", "constrained_output"]
"""Something that a request can ask of a server, that not every model has, and that the library enforces in any case.

    forced_call          The model must call a tool.
    constrained_output   The model is held to the schemas of its tools, or of its answer.
"""

PARAGRAPH_BREAK = "\n\n"
"""What separates the text of one message from the text of the next."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens, as the server counted them. Cached tokens are part of the input, reasoning tokens of the output."""

    input_tokens: int = 0
    """All that were sent to the model."""
    output_tokens: int = 0
    """All that the model wrote."""
    cached_tokens: int = 0
    """The input tokens that came from the server's prompt cache."""
    reasoning_tokens: int = 0
    """The output tokens that were spent on reasoning."""

    @property
    def total_tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
        )


class Message(NamedTuple):
    """The part of an item that a person would read."""

    from_user: bool
    text: str
    """Without the model's reasoning."""
    is_refusal: bool
    is_commentary: bool
    """Whether it is a remark made along the way, such as "Let me check.", rather than the answer."""


class PastCall(NamedTuple):
    """A call in a history that an application wrote, so its fields may be of any type."""

    id: object
    name: object
    arguments: object


@dataclass(kw_only=True)
class Reply:
    """One reply of a model. `calls`, the texts and `refused` are worked out from `items`."""

    translator: Translator
    """The translator of the API that the reply came from."""
    items: list[Item]
    """As the server sent them, except that each call is given an id, a name and arguments if it lacks them."""
    ending: Ending = "stop"
    id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    error: Any = None
    """What the server says about a failed reply."""
    stored_on_server: bool = True
    """False when the server says that it does not keep this reply, so that no later request can refer to it."""
    previous_id: str | None = None
    """The id of the earlier reply that this one continues, if the request named one."""
    history_on_server: bool = False
    """Whether the server supplied earlier turns itself, so that the model saw more than the request held."""
    input_was_blocked: bool = False
    """Whether a filter stopped the request before the model wrote anything. It would stop that history again."""

    calls: list[Call] = field(init=False)
    text: str = field(init=False)
    """The answer or the refusal, without commentary."""
    full_text: str = field(init=False)
    """The text of all its messages, commentary included."""
    refused: bool = field(init=False)

    def __post_init__(self) -> None:
        self.calls = self.translator.calls_in(self.items)
        messages = self.translator.messages_in(self.items)
        with_text = [message for message in messages if message.text]
        self.full_text = PARAGRAPH_BREAK.join([message.text for message in with_text])
        self.text = PARAGRAPH_BREAK.join([message.text for message in with_text if not message.is_commentary])
        self.refused = any(message.is_refusal for message in messages)

    @property
    def whole(self) -> bool:
        """Whether nothing says that it ended early. If something does, none of its calls may run.

        A write needs more: the `ending` must be "stop".
        """
        return self.ending in ("stop", "unstated")


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why one attempt at a request to the model failed."""

    message: str
    code: str | None = None
    """The API's own error code."""
    status: int | None = None
    """The HTTP status, when that was not 200."""
    transient: bool = False
    """Whether the same request may succeed later."""
    retry_after: float | None = None
    """Seconds that the server asks us to wait."""
    request_id: str | None = None
    objection: Objection | None = None
    """Set if the same request will always be refused, although one that holds less might not be."""
    unsupported: Feature | None = None
    """Set if the server seems to refuse this feature of the request."""
