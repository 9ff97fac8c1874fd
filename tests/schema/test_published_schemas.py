"""Tool definitions that other people published."""

import json

import jsonschema_rs

from callwarden.schema._dialects import all_for_anthropic, for_gemini
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import SchemaError, to_strict


def convert(folder, file, key):
    rows = [json.loads(line) for line in (folder / file).read_text("utf-8").split("\n") if line]
    converted = []
    for row in rows:
        try:
            converted.append((row, to_strict(row[key])))
        except SchemaError as error:
            print(row["name"], error)
    print(f"{file}: {len(converted)} of {len(rows)} tools go strict")
    assert all(strict_faults(strict.schema) == [] for _, strict in converted)
    return converted, len(converted) / len(rows)


def test_benchmark_calls_arrive_unchanged_in_either_shape(outside_data):
    converted, share = convert(outside_data, "bfcl.jsonl", "parameters")
    assert share >= 0.99
    for row, strict in converted:
        for gold in row["calls"]:
            sent = strict.encode(gold)
            assert jsonschema_rs.is_valid(strict.schema, sent), row["id"]
            assert strict.decode(sent) == strict.decode(gold) == gold, row["id"]


def test_mcp_tools_go_strict_with_all_their_parameters(outside_data):
    converted, share = convert(outside_data, "mcp-tools.jsonl", "inputSchema")
    assert share >= 0.97
    for row, strict in converted:
        assert set(row["inputSchema"].get("properties", ())) <= set(strict.schema["properties"]), row["name"]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(member) for key, member in value.items() if member is not None or key == "value"}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def test_benchmark_calls_fit_the_schemas_for_anthropic_and_gemini_and_arrive_unchanged(outside_data):
    converted, _ = convert(outside_data, "bfcl.jsonl", "parameters")
    for row, strict in converted:
        for gold in row["calls"]:
            sent = without_nulls(strict.encode(gold))
            for schema in (*all_for_anthropic(strict)[:2], for_gemini(strict)):
                assert jsonschema_rs.is_valid(schema, sent), row["id"]
            assert strict.decode(sent) == gold, row["id"]
