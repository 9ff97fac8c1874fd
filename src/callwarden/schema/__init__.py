"""Converts a JSON Schema for a model API's strict mode, and converts the model's arguments back. Private, with no I/O.

The *declared* schema is the one that the developer wrote. The *wire* schema is the one that the model is sent.
Conversion has four steps:

1. `_normal` rewrites the declared schema, whatever its draft, in one normal form.
2. `_compile` turns the normal form into a graph of nodes (`_node`, `_leaves`, `_containers`, `_unions`).
3. `_writer` writes the graph as the wire schema.
4. `_rules` checks the wire schema against the API's rules and limits.

Those are OpenAI's rules. `_dialects` adapts the result for Anthropic and Gemini.

When a call arrives, `_json` parses its arguments, the same nodes decode them into the declared shape, and
`_validator` checks them against the declared schema. `_strict` ties all this together: start there.
"""
