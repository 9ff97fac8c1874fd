"""Takes a model's calls from their names to their results, and lets an operator decide about writes.

    _runtime.py    `Runtime`, the public class. `_decisions.py` and `_deletion.py` hold its methods for operators
    _pipeline.py   one turn, top to bottom; start here. `_turn.py` has the turn and its calls
    _checks.py     a call's name, version and arguments; `_order.py` says which calls wait for which
    _read.py       runs a read, with retries
    writes/        runs a write once; it opens with how and why
    receipts/      what a customer is told about a write
    _events.py     one event for each call; `_telemetry.py` is the link to OpenTelemetry
    _journal.py    a stored run under its lease, for the agent

`_services.py` has what all calls share. `_job.py`, `_semaphore.py` and `_sync.py` deal with tasks and threads.
"""
