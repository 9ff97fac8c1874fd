"""The ledger in SQLite and PostgreSQL: tables, statements, connections and migrations. Private.

Other code hands the `Ledger` a function of a `Transaction`, which has one store for each kind of row, such as
`tx.operations` and `tx.runs`. The stores are the same for both databases.

    _tables.py      the tables, whose unique indexes refuse a second write; start here
    _expressions.py the few SQL expressions that the two databases spell differently
    _ledger.py      runs transactions on threads, and renews leases
    _group.py       lets transactions that wait at the same time share a commit
    _database.py    a transaction and its retries; `_sqlite.py` and `postgres/` supply the connections
    _statement.py   statements that are compiled once
    _format.py      the version of the stored format, and its migrations
    _schedule.py    when a worker should next look at each operation and run
    _retention.py   what `prune` and `erase` may delete
"""
