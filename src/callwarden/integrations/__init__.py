"""Connects callwarden to agent frameworks, MCP and Temporal. Each integration needs its own extra.

The three framework adapters (`openai_agents`, `pydantic_ai` and `langchain`) share `_adapter.py` and `_origin.py`.
No integration decides whether a write may run. Each says what the model had seen, and the runtime decides.
"""
