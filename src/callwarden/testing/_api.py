"""What the scripted model must know of a model API in order to imitate it. Each API has a module of its own."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from callwarden.testing._steps import HttpReply, Message

Json: TypeAlias = dict[str, Any]

# Every reply reports the same usage and the same time, so that a test can predict totals and whole bodies.
INPUT_TOKENS = 10
OUTPUT_TOKENS = 5
CREATED_AT = 1_700_000_000


class ScriptedApi(ABC):
    """The server's side of one API: its route, its rule for a history, and the form of its replies."""

    gives_call_ids: ClassVar[bool] = True
    """Whether a call gets an id if the script gives it none."""

    @abstractmethod
    def serves(self, route: str) -> bool:
        """Whether a request to this path, without its query, is for this API."""

    def fields_in_route(self, route: str) -> Json:
        """The fields of a request that this API puts in the path, and that the others put in the body."""
        return {}

    @abstractmethod
    def history_problems(self, request: Mapping[str, Any], inherited_call_ids: Sequence[str]) -> Iterator[str]:
        """The reasons for which the real API would refuse the request's history or its tools.

        `inherited_call_ids` are the calls of the stored reply that the request continues, if it continues one.
        """

    @abstractmethod
    def reply_id(self, number: int) -> str:
        """The id of the reply to the request of this number."""

    @abstractmethod
    def render(self, message: Message, request: Mapping[str, Any], reply_id: str) -> HttpReply:
        """The message as this API sends it: whole, or as a stream if the request asks for one."""

    def stores_reply(self, request: Mapping[str, Any]) -> bool:
        """Whether a later request may continue from the reply to this one, by naming its id."""
        return False


class OpenCalls:
    """The calls of a history that have no output yet. The real APIs want one output for each call, and no other."""

    def __init__(self, call_ids: Iterable[str] = ()) -> None:
        self._call_ids = list(call_ids)

    def add(self, call_id: Any) -> None:
        self._call_ids.append(call_id)

    def answer(self, call_id: Any) -> list[str]:
        """Close the call that an output names. Gives the problem if there is no such call."""
        if not call_id or call_id not in self._call_ids:
            return [f"No tool call found for the output with call id {call_id!r}."]
        self._call_ids.remove(call_id)
        return []

    def unanswered(self) -> list[str]:
        """One problem for each call that is still open."""
        return [f"No tool output found for function call {call_id!r}." for call_id in self._call_ids]


def arguments_value(text: str) -> object:
    """A call's arguments for an API that sends them as an object. Broken JSON stays text, so a script can send it."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text


def stream_fragments(text: str) -> list[str]:
    """Split text as a stream would: into words, and those into pieces of a token's size, so that JSON is split too."""
    return re.findall(r"\S{1,8}\s*|\s+", text)
