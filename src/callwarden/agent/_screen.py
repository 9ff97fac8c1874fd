"""What the reader of a stream has been shown, so that no text is shown twice."""

from collections.abc import Callable

from callwarden.agent._run import ModelError, StreamEvent, TextEvent
from callwarden.wire._reply import PARAGRAPH
from callwarden.wire._stream import joined


class Screen:
    """Shows one reply's text after another's, each in a paragraph of its own."""

    def __init__(self, emit: Callable[[StreamEvent], None]) -> None:
        self.emit = emit
        self.blank = True
        self._shown: list[str] = []
        self._repeat = ""
        self._repeated = 0
        self._half = ""

    def begin(self) -> None:
        """Another reply starts."""
        self._shown = []
        self.again()

    def again(self) -> None:
        """The same reply starts over, after a failure: what it repeats is passed over."""
        self._repeat, self._repeated, self._half = "".join(self._shown), 0, ""

    def add(self, piece: str) -> None:
        if self._half:
            piece, self._half = joined([self._half, piece]), ""
        if "\ud800" <= piece[-1:] <= "\udbff":  # half a character, which nothing could print
            piece, self._half = piece[:-1], piece[-1]
        if known := self._repeat[self._repeated : self._repeated + len(piece)]:
            if not piece.startswith(known):
                raise _diverged()
            self._repeated += len(known)
            piece = piece[len(known) :]
        if piece:
            self.emit(TextEvent(text=piece if self._shown or self.blank else PARAGRAPH + piece))
            self._shown.append(piece)
            self.blank = False

    def complete(self, text: str) -> None:
        """Show what is still missing of the reply's whole text: all of it, if it was held back or came at once."""
        shown = "".join(self._shown)
        if text.startswith(shown):
            self._repeat = self._half = ""
            self.add(text[len(shown) :])
        elif self._repeated < len(self._repeat):
            raise _diverged()


def _diverged() -> ModelError:
    message = "The model's stream broke after some text was shown, and a second try said something else."
    return ModelError(message, code="stream_interrupted")
