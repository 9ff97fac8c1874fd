"""A duration as people type it."""

import re

from callwarden.cli._common import InputError

_DAY = 86_400
_UNITS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3_600,
        "d day days": _DAY,
        "w wk wks week weeks": 7 * _DAY,
        "mo month months": 30 * _DAY,
        "y yr yrs year years": 365 * _DAY,
    }.items()
    for name in names.split()
}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]+)"


def parse_duration(text: str, option: str) -> float:
    """Seconds. What could be read in two ways is refused, as a wrong guess would delete too much."""
    typed = text.strip().lower()
    if typed == "0":
        return 0
    parts = re.findall(_PART, typed) if re.fullmatch(rf"(?:{_PART}[\s,]*)+", typed) else []
    units = [unit for _, unit in parts]
    if units and units[0] == "m" and "s" not in units:  # after hours or before seconds, it can only be minutes
        raise InputError(f"{option} {text}: m could be minutes or months; write min or mo")
    if "m" in units and {"h", "s"} & set(units):
        parts = [(number, "min" if unit == "m" else unit) for number, unit in parts]
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise InputError(f"{option} {text}: give a number and its unit (s, min, h, d, w, mo or y), such as 90d")
    return sum(float(number) * _UNITS[unit] for number, unit in parts)
