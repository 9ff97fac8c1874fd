"""The store of operations, runs and conversations. Private.

The modules of this folder say what is stored and how it may change. They hold no SQL, which is all in `sql/`.

    _states.py      the states of an operation, and the moves between them; start here
    _record.py      an operation as it is stored, and each change to it; `_operation.py` is its public form
    _changes.py     which notices a change makes, and which runs it concerns
    _digests.py     the digests by which rows are found; `_terms.py` has the terms by which people search
    _related.py     what is read in order to decide about one call
    _turns.py       what each turn had seen, and what its results reported
    _totals.py      the totals behind a tool's limits
    _runs.py        whose a run is, and who resumes it
    _threads.py     the threads on which transactions run; `_future.py` is how they answer
"""
