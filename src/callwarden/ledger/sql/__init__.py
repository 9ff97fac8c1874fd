"""The ledger in SQLite and PostgreSQL: tables, statements, connections and migrations. Private."""
