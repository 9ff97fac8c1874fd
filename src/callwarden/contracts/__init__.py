"""What `lint`, `lock`, `diff` and `check` know about a tool's contract. Private."""
