"""A search through every interleaving of a small world, over the real `decide` and the real changes of an operation.

One user wants money back on one order. A scripted model asks for it with two tools, a refund and a store credit, and
two workers execute its turns. The search takes every possible step from every state that it reaches, and visits each
state once. It goes breadth first, so the trace that it prints for a broken check is a shortest one.

    world.py     the declarations and sizes that vary, and what a state consists of
    ledger.py    the ledger in memory, with its transactions as pure functions
    people.py    the steps of the user, the model, the approver and the operator, and what is assumed of them
    workers.py   the steps of the workers and the bank, and their faults
    checks.py    what the user may expect
    search.py    the search
    sizes.py     the worlds of the quick and of the large size
    in_sql.py    a reached ledger in a real database, to compare the two readings of it
    bugs.py      planted bugs, which show that the checks can fail

Each turn has one call. Its arrival is recorded in a transaction of its own, as the agent does it.
"""
