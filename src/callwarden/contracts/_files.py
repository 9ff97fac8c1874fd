"""Reads the contracts in a file: tool definitions in the form of any API, or a lock."""

from callwarden.contracts._contract import Contract, ContractError
from callwarden.contracts._documents import read_contracts
from callwarden.harness._errors import UnusableInput
from callwarden.harness._files import json_values, read_text
from callwarden.schema._normal import MAX_NESTING

_MAX_CHARACTERS = 20_000_000


def read_contract_file(path: str) -> list[Contract]:
    """The function tools of a JSON or JSON Lines file, of which there may be none. Raises `ContractError`."""
    try:
        text = read_text(path, max_characters=_MAX_CHARACTERS)
        documents = list(json_values(text, max_depth=MAX_NESTING))
    except UnusableInput as error:
        raise ContractError(str(error)) from None
    if not documents:
        raise ContractError("empty")

    is_json_lines = len(documents) > 1
    contracts = []
    for line, document in documents:
        try:
            contracts += read_contracts(document, among_tools=is_json_lines)
        except ContractError as error:
            place = f"line {line}: " if is_json_lines else ""
            raise ContractError(f"{place}{error}") from None
    return contracts
