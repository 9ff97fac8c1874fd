"""The operator's page on a ledger. Private: start it with `callwarden console`."""
