"""The ledger on PostgreSQL: connections, their pool, and the function that keeps the plans of a write."""
