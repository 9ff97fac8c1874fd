"""Strict conversion of a JSON Schema, and the way back. Pure and private."""
