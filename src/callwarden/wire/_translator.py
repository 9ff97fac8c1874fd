"""The interface between the library and one model API.

A history is kept in its API's own format, because a server needs its items back unchanged, reasoning and signatures
included. So the rest of the library treats items as opaque, and asks the API's translator to read or build them.

A translator has no state, does no I/O, and never changes what it is given.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from callwarden.tools._calls import Api, Call, Result
from callwarden.tools._tool import Tool
from callwarden.wire._stream import StreamReader
from callwarden.wire._types import Failure, Item, Message, Reply

Fields: TypeAlias = dict[str, Any]
"""Top-level fields of a request's body."""

FieldReader: TypeAlias = Callable[[str], Any]
"""Gives one field of an item by name, or None. It hides whether the item is a dict or an object of the SDK."""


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
    provider: ClassVar[str]
    """The provider's name in OpenTelemetry's GenAI conventions."""
    path: ClassVar[str]
    """Where requests are posted, below the client's base URL."""
    max_call_id_length: ClassVar[int]
    """The longest call id that the API's own server accepts. Compatible servers may issue longer ones."""
    max_tools: ClassVar[int | None] = None
    """The most tools that one request may offer, if there is a limit."""
    previous_id_field: ClassVar[str | None] = None
    """The request field that names an earlier reply in place of resending the history, if the API has one."""
    azure_routes_by_model: ClassVar[bool] = False
    """Whether Azure's client reads the model's name from the body, to put the deployment in the URL."""

    # Requests

    @abstractmethod
    def tool_definition(self, tool: Tool[..., Any]) -> dict[str, Any]:
        """One member of a request's `tools`. It shares its schema with the tool, so copy it before changing it."""

    @abstractmethod
    def tool_choice_fields(self, choice: str | Tool[..., Any], *, parallel: bool) -> Fields:
        """The fields that say which calls the model may make. `choice` is "auto", "none", "required" or a tool."""

    @abstractmethod
    def output_fields(self, name: str, schema: Mapping[str, Any], settings: Mapping[str, Any]) -> Fields:
        """The fields that ask for an answer in this JSON Schema. They keep any user's setting that they replace."""

    @abstractmethod
    def request_body(
        self, fields: Fields, history: Sequence[bytes], *, instructions: str | None, tools: bytes | None, stream: bool
    ) -> bytes:
        """A whole request.

        `history` (one item each) and `tools` (the list) come already encoded. They are most of a request and are
        sent again on every turn, so the caller encodes them once.
        """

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

    @abstractmethod
    def read_failure(self, error: object, *, status: int | None, headers: Mapping[str, str], now: float) -> Failure:
        """Read an error that the server sent. `status` is None when it came inside a reply, after HTTP 200."""

    # Reading a history

    @abstractmethod
    def messages_in(self, items: Sequence[Item]) -> list[Message]:
        """The messages among these items, in order."""

    @abstractmethod
    def calls_in(self, items: Sequence[Item]) -> list[Call]:
        """The function calls among these items, in order."""

    @abstractmethod
    def results_in(self, field: FieldReader) -> Sequence[tuple[object, object]]:
        """The call id and the output of each tool result in one item, unchecked. An item of another API has none."""

    @abstractmethod
    def arguments_in(self, field: FieldReader) -> Sequence[tuple[object, object]]:
        """The id and the arguments of each call in one item, unchecked. An item of another API has none."""

    # Building a history

    @abstractmethod
    def user_message(self, text: str) -> Item: ...

    @abstractmethod
    def assistant_message(self, text: str) -> Item: ...

    @abstractmethod
    def result_item(self, result: Result) -> Item:
        """A result as the model gets it."""

    @abstractmethod
    def turn_items(self, reply: Reply, results: Sequence[Result] = (), *, text: str | None = None) -> list[Item]:
        """A reply followed by the results of its calls, ready to send in the next request.

        The reply's items go back unchanged and in order, except where a server would refuse them. `text`, if given,
        takes the place of what the model said.
        """

    @abstractmethod
    def with_distinct_ids(self, reply: Reply) -> list[Item]:
        """The reply's items, with a new id for each call that repeats an earlier call's id.

        Other ids are kept, as a model may need its own back. If none repeats, this is `reply.items` itself.
        """

    @abstractmethod
    def with_short_ids(self, item: Item, long_ids: Container[str]) -> Item:
        """The item with each of these call ids shortened. A call and its result get the same short id."""

    @abstractmethod
    def items_between(self, before: Item, after: Item) -> list[Item]:
        """What a strict server needs between two items that did not follow each other in one exchange. Often none."""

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
        return [call.id for call in calls if len(call.id) > self.max_call_id_length]
