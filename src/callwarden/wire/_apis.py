"""The model APIs that the library speaks. This is the one place where an API's name is turned into its translator."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from callwarden.tools._calls import Result, set_item_writer
from callwarden.wire._translator import Translator
from callwarden.wire._types import Item

# A translator is imported on first use, so that a program pays only for the APIs that it speaks.
_TRANSLATOR_CLASSES = {
    "responses": "callwarden.wire._responses:ResponsesTranslator",
    "chat": "callwarden.wire._chat:ChatTranslator",
    "anthropic": "callwarden.wire._anthropic:AnthropicTranslator",
    "gemini": "callwarden.wire._gemini:GeminiTranslator",
}

API_NAMES = tuple(_TRANSLATOR_CLASSES)
API_NAMES_IN_WORDS = ", ".join(f'"{api}"' for api in API_NAMES[:-1]) + f' or "{API_NAMES[-1]}"'


def translator_for(api: str) -> Translator:
    """The translator of the API with this name. Raises ValueError if there is none."""
    if api not in API_NAMES:
        raise ValueError(f"api is {api!r}; give {API_NAMES_IN_WORDS}.")
    return _load(api)


def all_translators() -> Iterator[Translator]:
    return map(_load, API_NAMES)


@cache
def _load(api: str) -> Translator:
    module, _, name = _TRANSLATOR_CLASSES[api].partition(":")
    translator: Translator = getattr(import_module(module), name)()
    return translator


DEFAULT_TRANSLATOR = translator_for("responses")


def _result_item(result: Result, api: str) -> Item:
    return translator_for(api).result_item(result)


# `Result.to_item` needs a translator, but `Result` is defined in a lower layer, which may not import this one.
set_item_writer(_result_item)
