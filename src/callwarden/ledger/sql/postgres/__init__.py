"""The ledger on PostgreSQL: connections, their pool, and the functions that keep the plans of long queries."""
