"""How each provider's SDK carries a request. Private.

A request goes through the user's own client, so that its key, credentials, proxy and timeout apply. It uses the
client's low-level method with a body that is already encoded, because the typed methods walk the whole history on each
turn. The SDK's own retries are turned off: they do not cover a stream that breaks, and would multiply ours.

    _sdk.py         what the agent needs of an SDK, and the check that a client belongs to it
    _clients.py     makes a client from the environment when the agent was given none
    _openai.py  _anthropic.py  _gemini.py     one for each SDK, imported on first use
"""
