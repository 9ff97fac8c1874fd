"""Why a request was not carried out. Each has the key of its wording, so that it is told in the reader's language."""

from collections.abc import Mapping


class Problem(Exception):
    """Ends a request with a page of its own. `key` is in the section "problem" of each language."""

    def __init__(self, status: int, key: str, *, headers: Mapping[str, str] | None = None, detail: str = "") -> None:
        self.status = status
        self.key = key
        self.headers = headers
        self.detail = detail


class Mistake(Exception):
    """A form is shown again as it was filled in, under this message. `key` is in the section "mistake"."""

    def __init__(self, key: str, *, status: int = 400, **values: object) -> None:
        self.key = key
        self.status = status
        self.values = values
