"""What a developer declares, and what passes between a model and a handler. Import the public names from `callwarden`.

`_tool` is the place to start: it turns a function or a JSON Schema into a `Tool`. `_parameters` validates what a model
sends to one, and `_envelope` writes what the model reads back. Nothing here runs a call or does any I/O.
"""
