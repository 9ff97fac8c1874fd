"""The loop between a model and a runtime. Private: import `Agent` from `callwarden`.

A run is stored as a journal, a list of entries that only grows. The loop works out the run's state from the entries,
takes the next step, and appends the entry that the step returns. Resuming a run is the same loop, started from the
stored entries.

    _agent.py       `Agent`, the public class; `_options.py` checks its arguments, and `_run.py` has what it returns
    _entries.py     the journal's format; `_timeline.py` turns a journal into something for people to read
    _state.py       a run's state, and which step comes next; `_loading.py` rebuilds it from the ledger
    _transcript.py  the history in whole turns, and the window: what requests hold of it
    _trimming.py    what to leave out of a request; `_request_history.py` writes what remains
    _write_notes.py the writes of turns that are left out; `_summaries.py` has the application describe the rest
    _checkpoints.py how a long conversation is loaded without those turns
    _repeats.py     notices a model that repeats one failing call
    _steps.py       the four steps: ask, execute, review and stop; `_setup.py` has the options that they read
    _requests.py    asks the model, with as much of the history as fits
    _engine.py      the loop, which takes steps and saves their entries
    _drivers.py     whether a worker goes on with a run that the application has left
    _cancelling.py  how a run is cancelled; `_stored_runs.py` reads runs for lists and notices
    _endpoint.py    one request to the model, with its retries; `sdks/` sends it through each provider's SDK
    _answer.py      the check that an answer agrees with the results; `_outcomes.py` prepares the results for it
    _emitter.py     the events of a streamed run; `_streaming.py` yields them to their reader
    _search.py      tool search; `_ranking.py` matches tools to a query
    _telemetry.py   spans and metrics
"""
