"""Run an LLM's function calls safely."""
