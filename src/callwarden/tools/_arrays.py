"""Turns the values of numpy and pandas into lists, dicts and plain scalars, with those libraries' own conversions.

Neither library is imported here. A handler that returns one of their values has imported it already.
"""

import sys
from collections.abc import Mapping
from typing import Any


def is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def from_numpy(value: Any) -> Any:
    """A list for an array, and a Python scalar for a scalar."""
    columns = value.dtype.names
    if columns:  # `tolist` would drop the names of a record's fields.
        return {name: value[name] for name in columns}
    is_time = value.dtype.kind in "mM"
    if is_time:  # `tolist` would give a bare count of nanoseconds.
        return value.astype(str).tolist()
    return value.tolist()


def is_pandas(value: Any) -> bool:
    return any(cls.__module__.partition(".")[0] == "pandas" for cls in type(value).__mro__)


def from_pandas(value: Any) -> Any:
    """Rows for a data frame, a dict for a series, a list for an index. Raises TypeError for what is not data."""
    pandas = sys.modules["pandas"]
    if value is pandas.NA:
        return None
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return value.tolist()
    if isinstance(value, pandas.Series):
        # A dict would keep only the last value of a label that is repeated.
        return value.to_dict() if value.index.is_unique else _rows(value.to_frame())
    if isinstance(value, pandas.DataFrame):
        return _rows(value)
    raise TypeError(f"A {type(value).__name__} has no JSON form.")


def _rows(frame: Any) -> Any:
    """One dict for each row. The index becomes a column, unless it only numbers the rows."""
    only_numbers_rows = frame.index.names == [None] and frame.index.tolist() == list(range(len(frame)))
    if not only_numbers_rows:
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.is_unique:
        return frame.to_dict("records")
    # A dict would keep only one of two columns with the same name.
    return {"columns": frame.columns.tolist(), "data": list(frame.itertuples(index=False, name=None))}


def is_missing_time(value: Any) -> bool:
    """Whether it is pandas's `NaT`. That is a `datetime`, so pydantic tries to write it as one, and fails."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and value is pandas.NaT


def without_missing_times(value: Any) -> Any:
    """A copy of nested lists and mappings, with None for each `NaT`."""
    if isinstance(value, Mapping):
        keys = [None if is_missing_time(key) else key for key in value]
        return dict(zip(keys, map(without_missing_times, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return [without_missing_times(member) for member in value]
    return None if is_missing_time(value) else value
