"""Web pages on which an operator approves operations and settles unknown ones. Private: run `callwarden console`."""
