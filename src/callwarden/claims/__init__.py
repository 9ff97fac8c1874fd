"""Check an answer against what really happened."""
