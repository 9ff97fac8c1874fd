"""The store of operations, runs and conversations. Private."""
