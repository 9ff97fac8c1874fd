"""Draws CPU per run as an SVG: one panel of bars for each API and task."""

from html import escape

from harness import Failed
from report import number

LABELS, PANEL, BAR, ROW, GAP, TOP, MARGIN = 225, 235, 175, 21, 10, 44, 16
OURS, OTHERS, INK = "#0b6bcb", "#aab2bd", "#1f2328"


def draw(panels, *, ours, apart):
    """`panels` maps (API, task) to each contender's milliseconds. A gap is left above the contender `apart`."""
    apis, tasks = (list(dict.fromkeys(axis)) for axis in zip(*panels, strict=True))
    names = list(next(iter(panels.values())))
    band = (len(names) + 2) * ROW + GAP
    width, height = LABELS + len(tasks) * PANEL, TOP + len(apis) * band
    shapes = [_text(MARGIN, 26, "Client CPU per run, in ms. Shorter is better; each panel has its own scale.", size=14)]
    for (api, task), values in panels.items():
        left, top = LABELS + tasks.index(task) * PANEL, TOP + apis.index(api) * band + 14
        longest = max((value for value in values.values() if not isinstance(value, Failed)), default=1)
        shapes.append(_text(left, top, f"{api}, {task}", bold=True))
        for n, (name, value) in enumerate(values.items()):
            y, mine = top + (n + 1) * ROW + GAP * (n >= names.index(apart)), name in ours
            failed = isinstance(value, Failed)
            length = 0 if failed else BAR * value / longest
            fill = OURS if mine else OTHERS
            shapes.append(f'<rect x="{left}" y="{y - 12}" width="{length:.1f}" height="15" fill="{fill}"/>')
            shapes.append(_text(left + length + 5, y, "failed" if failed else number(value), bold=mine))
            if task == tasks[0]:
                shapes.append(_text(left - 8, y, name, bold=mine, anchor="end"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img"'
            f' font-family="Helvetica, Arial, sans-serif" fill="{INK}">',
            "<title>Client CPU per run</title>",
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x, y, text, *, size=12, bold=False, anchor="start"):
    style = f'font-size="{size}" font-weight="{"bold" if bold else "normal"}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
