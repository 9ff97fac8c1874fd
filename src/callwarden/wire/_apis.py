"""The model APIs that the library speaks. This is the one place where an API's name is turned into its translator."""

from callwarden.tools._calls import Result, set_item_writer
from callwarden.wire._chat import ChatTranslator
from callwarden.wire._responses import ResponsesTranslator
from callwarden.wire._translator import Translator
from callwarden.wire._types import Item

DEFAULT_TRANSLATOR: Translator = ResponsesTranslator()
TRANSLATORS: tuple[Translator, ...] = (DEFAULT_TRANSLATOR, ChatTranslator())

API_NAMES = tuple(translator.api for translator in TRANSLATORS)
API_NAMES_IN_WORDS = " or ".join(f'"{api}"' for api in API_NAMES)


def translator_for(api: str) -> Translator:
    """The translator of the API with this name. Raises ValueError if there is none."""
    for translator in TRANSLATORS:
        if translator.api == api:
            return translator
    raise ValueError(f"api is {api!r}; give {API_NAMES_IN_WORDS}.")


def _result_item(result: Result, api: str) -> Item:
    return translator_for(api).result_item(result)


# `Result.to_item` needs a translator, but `Result` is defined in a lower layer, which may not import this one.
set_item_writer(_result_item)
