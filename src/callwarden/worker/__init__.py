"""Finishes work that ends after its call has returned. Private: import `Worker` and `Notice` from `callwarden`.

There is no queue and no leader. The ledger's rows say when each needs attention (`ledger/sql/_schedule.py`), and a
worker sweeps over those that are due. It takes each under a lease, so any number of workers can run at once, and what
a dead one held becomes due again by itself.

    _worker.py       `Worker`, the public class: its options, one pass, and running until it is stopped
    _sweep.py        the loop that finds what is due and works on several items at once
    _operations.py   two duties: storing what has lapsed, and settling unknown and accepted operations
    _runs.py         the duty to resume runs, to back off, and to give up
    _notices.py      `Notice`; `_delivery.py` is the duty to deliver them, and `_webhook.py` posts one to a URL
    _application.py  calls the application's `refresh` and `deps`
    _metrics.py      how much is open, and for how long
"""
