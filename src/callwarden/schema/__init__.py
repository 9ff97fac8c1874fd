"""Strict conversion and the way back, lint and diff, all pure. Private."""
