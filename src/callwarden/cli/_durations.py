"""Reads a duration as people type it, such as `90d`, `12 hours` or `1h30m`."""

import re

from callwarden.cli._errors import InputError

_DAY = 86_400
_SECONDS_OF_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), _DAY),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 * _DAY),
    **dict.fromkeys(("mo", "month", "months"), 30 * _DAY),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 365 * _DAY),
}
_NUMBER_AND_UNIT = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)\s*([a-z]+)"


def parse_duration(text: str, option: str) -> float:
    """The duration in seconds. `option` is the flag that it was given to, for the `InputError`.

    What could be read in two ways is refused, because with `ops prune` a wrong guess would delete too much.
    """
    typed = text.strip().lower()
    if typed == "0":
        return 0
    is_well_formed = re.fullmatch(rf"(?:{_NUMBER_AND_UNIT}[\s,]*)+", typed)
    parts = re.findall(_NUMBER_AND_UNIT, typed) if is_well_formed else []
    units = [unit for _, unit in parts]

    # "m" alone could be minutes or months. After hours or before seconds, as in 1h30m, it can only be minutes.
    if units and units[0] == "m" and "s" not in units:
        raise InputError(f"{option} {text}: m could be minutes or months; write min or mo")
    if "h" in units or "s" in units:
        parts = [(number, "min" if unit == "m" else unit) for number, unit in parts]

    if not parts or any(unit not in _SECONDS_OF_UNIT for _, unit in parts):
        raise InputError(f"{option} {text}: give a number and its unit (s, min, h, d, w, mo or y), such as 90d")
    return sum(float(number) * _SECONDS_OF_UNIT[unit] for number, unit in parts)
