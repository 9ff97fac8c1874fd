"""Declarations, the registry, calls and results. Private: import them from `callwarden`."""
