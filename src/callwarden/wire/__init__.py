"""Everything that differs from one model API to another. Private, and pure: nothing here does I/O.

Each API has one `Translator`, which writes its requests and reads its replies. Code outside this folder gets a
translator from `translator_for(api)` and never asks which API it is.

    _translator.py      what a translator must do; start here
    _types.py           replies, messages and failures, in the same shape for every API
    _endings.py         the normal endings of a reply, in the words of every provider
    _apis.py            the list of translators
    _reply.py           `read_reply`: a reply of any API, recognized by its shape
    _history.py         `read_history`: the tool results in a history of any API
    _translation.py     `translate`: part of a history, in the format of another API
    _errors.py          `read_failure`: a server's error, in any API
    _calls.py           call ids, and the form in which a call goes back to the server
    _stream.py          server-sent events, which every API uses for streaming
    _arguments.py       joins the fragments of a streamed call's arguments
    _openai*.py         what Chat Completions and Responses have in common
    _chat*.py           Chat Completions
    _responses*.py      Responses
    _anthropic*.py      Anthropic's Messages
    _gemini*.py         Gemini's generateContent

To add an API, write its translator, list it in `_apis.py`, and add its name to the `Api` type. If it has an SDK of its
own, add a module to `agent/sdks`.
"""
