"""The interface between the library and one model API.

A history is kept in its API's own format, because a server needs its items back unchanged, reasoning and signatures
included. So the rest of the library treats items as opaque, and asks the API's translator to read or build them.

A translator has no state, does no I/O, and never changes what it is given.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from callwarden.schema._strict import Strict
from callwarden.tools._calls import Api, Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._calls import distinct_ids
from callwarden.wire._json import encode
from callwarden.wire._stream import StreamReader
from callwarden.wire._types import Feature, Item, Message, PastCall, Reply

Fields: TypeAlias = dict[str, Any]
"""Top-level fields of a request's body."""

FieldReader: TypeAlias = Callable[[str], Any]
"""Gives one field of an item by name, or None. It hides whether the item is a dict or an object of the SDK."""

NO_REPLY = "(No reply.)"
"""Stands for the model's message where a server needs one and the history has none."""


class Request(NamedTuple):
    """All of a request but its history."""

    fields: Fields
    instructions: str | None = None
    tools: bytes | None = None
    """The list of definitions, encoded."""


def schema_in_words(schema: Mapping[str, Any]) -> str:
    """An instruction that asks for a typed answer, where the server cannot hold the model to its schema."""
    return f"Your final answer must be JSON alone, with no code fence, that fits this schema: {encode(schema).decode()}"


def field_reader(value: object) -> FieldReader:
    """Reads the fields of a dict or of an SDK object alike. A missing field reads as None."""
    if isinstance(value, (dict, Mapping)):  # `dict` comes first because it is much faster to test for.
        return value.get
    return lambda name: getattr(value, name, None)


class Translator(ABC):
    """Writes the requests of one model API and reads its replies."""

    api: ClassVar[Api]
    """The name that users give as `api=`, and that journals store."""
    title: ClassVar[str]
    """The API's name in error messages."""
    sdk: ClassVar[str]
    """The SDK whose client carries the requests: the name of a module in `agent/sdks`."""
    path: ClassVar[str]
    """Where requests are posted, below the client's base URL, or the model's URL if each model has its own."""
    max_call_id_length: ClassVar[int | None] = None
    """The longest call id that the API's own server accepts. Compatible servers may issue longer ones."""
    max_tools: ClassVar[int | None] = None
    """The most tools that one request may offer, if there is a limit."""
    previous_id_field: ClassVar[str | None] = None
    """The request field that names an earlier reply in place of resending the history, if the API has one."""
    azure_routes_by_model: ClassVar[bool] = False
    """Whether Azure's client reads the model's name from the body, to put the deployment in the URL."""
    keeps_tools_when_correcting: ClassVar[bool] = False
    """Whether a corrective turn sends the same tools as the turn before, and limits their use by `tool_choice`."""
    binds_reasoning: ClassVar[bool] = False
    """Whether the server refuses reasoning once the instructions, the tools or any item before it have changed."""
    takes_bare_text: ClassVar[bool] = False
    """Whether the SDK takes a string as a member of a history."""
    reserved_settings: ClassVar[Mapping[str, str]] = {}
    """This API's own request fields that an agent's `settings` may not hold, each with advice on what to do instead."""

    # Requests

    @abstractmethod
    def tool_definitions(self, tools: Sequence[Tool[..., Any]]) -> list[dict[str, Any]]:
        """A request's `tools`. They may share their schemas with the tools, so copy them before changing them."""

    def sent_schemas(self, conversion: Strict) -> list[dict[str, Any]]:
        """Every form in which this API may be sent a strict tool's schema."""
        return [conversion.schema]

    def tool_name(self, sent: str) -> str:
        """The wire name of the tool that this API knows by this name."""
        return sent

    def strict_exceptions(self, conversions: Sequence[Strict]) -> list[str | None]:
        """For the strict schemas of one request, writes first: why each must go without strict mode, or None."""
        return [None] * len(conversions)

    @abstractmethod
    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool, all_strict: bool) -> Fields:
        """The fields that say which calls the model may make. `choice` is "auto", "none", "required" or a tool.

        `all_strict` says that every tool of the request was declared strict.
        """

    @abstractmethod
    def output_fields(self, name: str, conversion: Strict, settings: Mapping[str, Any]) -> Fields:
        """The fields that ask for an answer in this schema. They keep any user's setting that they replace."""

    @abstractmethod
    def request_body(self, request: Request, history: Sequence[bytes], *, stream: bool) -> bytes:
        """A whole request.

        The history (one item each) and the tools come already encoded. They are most of a request and are sent again
        on every turn, so the caller encodes them once.
        """

    def without_feature(self, request: Request, feature: Feature) -> Request | None:
        """The request with less of a feature that the server has refused, or None if it has nothing to give up."""
        return None

    # Replies

    @abstractmethod
    def is_reply(self, body: Mapping[str, Any]) -> bool:
        """Whether this body has the shape of a complete reply of this API."""

    @abstractmethod
    def read_reply(self, body: Mapping[str, Any]) -> Reply:
        """Read a body that `is_reply` accepts."""

    @abstractmethod
    def stream_reader(self) -> StreamReader:
        """A new reader for one streamed reply."""

    # Reading a history

    @abstractmethod
    def messages_in(self, items: Sequence[Item]) -> list[Message]:
        """The messages among these items, in order."""

    @abstractmethod
    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        """The function calls among these items, in order."""

    @abstractmethod
    def results_in(self, field: FieldReader, unanswered: Sequence[PastCall] = ()) -> Sequence[tuple[object, object]]:
        """The call id and the output of each tool result in one item, unchecked. An item of another API has none.

        `unanswered` are the latest calls that have no result yet, for an API whose results need not name their calls.
        """

    @abstractmethod
    def past_calls_in(self, field: FieldReader) -> Sequence[PastCall]:
        """The calls in one item, unchecked. An item of another API has none."""

    def is_item(self, value: object) -> bool:
        """Whether a history of this API can hold this value, although it has neither a role nor a type."""
        return False

    # Building a history

    def prompt_item(self, item: Item) -> Item:
        """An item of an application's prompt, as it is stored and sent.

        A message with a `role` and text as its `content` works on every API.
        """
        return item

    @abstractmethod
    def user_message(self, text: str) -> Item: ...

    @abstractmethod
    def assistant_message(self, text: str) -> Item: ...

    @abstractmethod
    def result_item(self, result: Result) -> Item:
        """A result as the model gets it."""

    @abstractmethod
    def reply_items(self, text: str, calls: Sequence[Call]) -> list[Item]:
        """The items of a reply that has this text, which may be empty, and these calls, at least one."""

    @abstractmethod
    def turn_items(self, reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
        """A reply followed by the results of its calls, ready to send in the next request.

        The reply's items go back unchanged and in order, except where a server would refuse them. `text`, if given,
        takes the place of what the model said.
        """

    def with_distinct_ids(self, reply: Reply) -> list[Item]:
        """The reply's items, with a new id for each call that repeats an earlier call's id.

        Other ids are kept, as a model may need its own back. If none repeats, this is `reply.items` itself.
        """
        if len({call.id for call in reply.calls}) == len(reply.calls):
            return reply.items
        return self._with_call_ids(reply.items, distinct_ids(reply))

    @abstractmethod
    def _with_call_ids(self, items: list[Item], call_ids: Iterator[str]) -> list[Item]:
        """A copy of a reply's items in which the calls have these ids, in order."""

    def with_short_ids(self, item: Item, long_ids: Container[str]) -> Item:
        """The item with each of these call ids shortened. A call and its result get the same short id."""
        return item

    def items_between(self, before: Item, after: Item) -> list[Item]:
        """What a strict server needs between two items that did not follow each other in one exchange. Often none."""
        return []

    @abstractmethod
    def without_reasoning(self, items: list[Item]) -> list[Item]:
        """Whole turns without their reasoning, and without anything that would make a server ask for it."""

    @abstractmethod
    def count_attachments(self, item: Item) -> int:
        """How many images, files and recordings a user has put in this item."""

    @abstractmethod
    def without_attachments(self, item: Item, notice: str) -> Item:
        """If the item has attachments, a copy with its text alone, followed by `notice`."""

    def long_ids(self, calls: Sequence[Call]) -> list[str]:
        """The ids of these calls that the API's own server would refuse as too long.

        Some compatible servers keep a signature in the id and need it back. So a long id is shortened only when the
        history goes to a server other than the one that issued it.
        """
        limit = self.max_call_id_length
        return [] if limit is None else [call.id for call in calls if len(call.id) > limit]
