"""Edges to other stacks. Each module needs its own extra."""
