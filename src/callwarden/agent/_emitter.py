"""Sends the events of a streamed run to its reader, and makes sure that no text is sent twice.

Text that was sent cannot be taken back. When a reply's stream breaks, the request is tried again and the new reply
starts from its beginning. If it begins with the text that was already sent, that part is skipped and the reader
notices nothing. If it says something else, the run fails with the code `stream_interrupted`.
"""

from collections.abc import Callable

from callwarden.agent._run import ModelError, StreamEvent, TextEvent
from callwarden.wire._stream import join_fragments
from callwarden.wire._types import PARAGRAPH_BREAK


class StreamEmitter:
    """Emits the events of one run. The text of each reply starts a new paragraph."""

    def __init__(self, emit: Callable[[StreamEvent], None]) -> None:
        self.emit = emit
        self.has_sent_text = False
        """Whether any text of the run has been sent."""
        self._sent: list[str] = []
        """The text of the current reply that has been sent."""
        self._to_skip = ""
        """After a retry, the text that earlier attempts sent, and that the new attempt must repeat."""
        self._skipped = 0
        """How many characters of `_to_skip` the new attempt has repeated so far."""
        self._high_surrogate = ""
        """The first half of a character whose second half has not arrived yet."""

    def start_reply(self) -> None:
        self._sent = []
        self.restart_reply()

    def restart_reply(self) -> None:
        """Prepare for another attempt at the current reply."""
        self._to_skip = self.reply_text
        self._skipped = 0
        self._high_surrogate = ""

    def add_text(self, fragment: str) -> None:
        """Send the next fragment of the current reply. Raises ModelError if it contradicts what was sent."""
        if self._high_surrogate:
            fragment = join_fragments([self._high_surrogate, fragment])
            self._high_surrogate = ""
        if "\ud800" <= fragment[-1:] <= "\udbff":
            # Half a character cannot be printed, so it waits for the next fragment.
            self._high_surrogate = fragment[-1]
            fragment = fragment[:-1]

        already_sent = self._to_skip[self._skipped : self._skipped + len(fragment)]
        if already_sent:
            if not fragment.startswith(already_sent):
                raise _retry_differs()
            self._skipped += len(already_sent)
            fragment = fragment.removeprefix(already_sent)
        if not fragment:
            return

        starts_paragraph = self.has_sent_text and not self._sent
        self.emit(TextEvent(text=PARAGRAPH_BREAK + fragment if starts_paragraph else fragment))
        self._sent.append(fragment)
        self.has_sent_text = True

    def finish_reply(self, text: str) -> None:
        """Given the reply's whole text, send what is still missing: all of it, if it was held back or came at once."""
        sent = self.reply_text
        if text.startswith(sent):
            self._to_skip = ""
            self._high_surrogate = ""
            self.add_text(text.removeprefix(sent))
        elif self._skipped < len(self._to_skip):
            raise _retry_differs()

    @property
    def reply_text(self) -> str:
        """What has been sent of the current reply."""
        return "".join(self._sent)

    def send_replacement(self, text: str) -> None:
        """Send the text that stands for the current reply. If it begins with what was sent, only the rest is sent."""
        if not text.startswith(self.reply_text):
            self.start_reply()
        self.finish_reply(text)


def _retry_differs() -> ModelError:
    message = "The model's stream broke after some text was shown, and a second try said something else."
    return ModelError(message, code="stream_interrupted")
