"""Reads a streamed reply, and rebuilds the body that the server would have sent without streaming.

Streamed and plain replies are then read by the same code. This module splits the bytes into server-sent events, and
a subclass for each API says what the events mean.

We parse the bytes ourselves because an SDK builds an object for each event, and because OpenAI's hides
the closing `[DONE]`. That is the only thing that tells a Chat stream that was cut from one whose server sends no
finish reason.

Fragments are collected in lists and joined once, so the cost grows linearly with the length of the stream.
"""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from callwarden.wire._json import as_dict


class StreamReader(ABC):
    """Reads one streamed reply: call `feed` with each chunk of bytes, then `finish`."""

    end_marker: ClassVar[bytes | None] = None
    """The data of an event that closes the stream and is not JSON, if the API has one."""

    def __init__(self) -> None:
        self.closed = False
        """Whether the server has said that the reply is over."""
        self.error: Any = None
        """The error that the server sent inside the stream, if any."""
        self._unfinished_line: list[bytes] = []
        self._data_lines: list[bytes] = []
        """The `data:` lines of the event that is being read. A blank line ends the event."""

    def feed(self, chunk: bytes) -> list[str]:
        """Read more bytes, and return the new fragments of text for the user.

        Raises:
            ValueError: An event is not JSON.
        """
        fragments = []
        for line in self._complete_lines(chunk):
            if line.startswith(b"data:"):
                self._data_lines.append(line.removeprefix(b"data:"))
            elif not line and self._data_lines:
                fragment = self._end_event()
                if fragment:
                    fragments.append(fragment)
        return fragments

    def finish(self) -> dict[str, Any] | None:
        """The reply's whole body, or None when the stream stopped before the reply's end."""
        self.feed(b"\n\n")  # Not every server ends its last event with a blank line.
        if self.error:
            return {"error": self.error}
        return self._body()

    def _complete_lines(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes. What follows its last newline is kept for the next chunk."""
        end = chunk.rfind(b"\n") + 1
        if not end:
            self._unfinished_line.append(chunk)
            return []
        complete = b"".join([*self._unfinished_line, chunk[:end]])
        self._unfinished_line = [chunk[end:]]
        return complete.splitlines()

    def _end_event(self) -> str:
        data = b"\n".join(self._data_lines).strip()
        self._data_lines = []
        if not data:
            return ""
        if data == self.end_marker:
            self.closed = True
            return ""
        event = as_dict(json.loads(data))
        if event.get("error") or event.get("type") in ("error", "response.error"):
            self.error = event.get("error") or event
            self.closed = True
            return ""
        return self._read_event(event)

    @abstractmethod
    def _read_event(self, event: dict[str, Any]) -> str:
        """Add one event to the reply, and return the text that it has for the user, which may be empty."""

    @abstractmethod
    def _body(self) -> dict[str, Any] | None:
        """The body made from the events so far, or None if none of them marked the reply's end."""


def join_fragments(fragments: list[str]) -> str:
    """Join streamed text. Some servers split a character's two UTF-16 halves between fragments; this rejoins them."""
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
