"""The loop between a model and a runtime. Private: import `Agent` from `callwarden`.

A run is stored as a journal, a list of entries that only grows. The loop works out the run's state from the entries,
takes the next step, and appends the entry that the step returns. Resuming a run is the same loop, started from the
stored entries.

    _agent.py       `Agent`, the public class; `_options.py` checks its arguments, and `_run.py` has what it returns
    _entries.py     the journal's format; `_timeline.py` turns a journal into something for people to read
    _state.py       a run's state, and which step comes next; `_loading.py` rebuilds it from the ledger
    _steps.py       the four steps: ask, execute, review and stop
    _engine.py      the loop, which takes steps and saves their entries
    _endpoint.py    one request to the model, with its retries
    _answer.py      the check that an answer agrees with the results; `_outcomes.py` prepares the results for it
    _emitter.py     the events of a streamed run
    _search.py      tool search; `_ranking.py` matches tools to a query
    _telemetry.py   spans and metrics
"""
