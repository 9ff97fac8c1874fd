"""Everything that differs from one model API to another. Private, and pure: nothing here does I/O.

Each API has one `Translator`, which writes its requests and reads its replies. Code outside this folder gets a
translator from `translator_for(api)` and never asks which API it is.

    _translator.py      what a translator must do; start here
    _types.py           replies, messages and failures, in the same shape for every API
    _endings.py         the normal endings of a reply, in the words of every provider
    _apis.py            the list of translators
    _reply.py           `read_reply`: a reply of any API, recognized by its shape
    _history.py         `read_history`: the tool results in a history of any API
    _stream.py          server-sent events, which every API uses for streaming
    _arguments.py       joins the fragments of a streamed call's arguments
    _openai*.py         what Chat Completions and Responses have in common
    _chat*.py           Chat Completions
    _responses*.py      Responses

To add an API, write its translator, list it in `_apis.py`, and add its name to the `Api` type.
"""
