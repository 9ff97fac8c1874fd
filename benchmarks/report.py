"""Turns measurements into the tables of docs/reference/benchmarks.md."""

import os
import platform
import re
import sqlite3
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from harness import Failed

PACKAGES = [
    "callwarden",
    "openai",
    "anthropic",
    "google-genai",
    "httpx2",
    "pydantic",
    "sqlalchemy",
    "openai-agents",
    "pydantic-ai-slim",
    "langchain",
    "langchain-openai",
    "langgraph",
    "langgraph-checkpoint-sqlite",
]


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(str(cell).replace('|', '/') for cell in line)} |" for line in lines)


def number(value):
    if isinstance(value, Failed):
        return "**failed**"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cpu(cost):
    return cost if isinstance(cost, Failed) else cost.cpu


def wall(cost):
    return cost if isinstance(cost, Failed) else cost.wall


def ratio(ours, *theirs):
    """Ours over the least of theirs. If one of them failed, it might have been the least."""
    return next((each for each in (ours, *theirs) if isinstance(each, Failed)), None) or ours / min(theirs)


def against(value, limit):
    """A figure, marked if it is over its target."""
    return number(value) if isinstance(value, Failed) or value <= limit else f"**{number(value)}, missed**"


def failures(results):
    """A list of why, for the cells that say "failed"."""
    return "\n".join(f"- {name} failed: `{why}`" for name, why in results.items() if isinstance(why, Failed))


def paragraphs(*parts):
    return "\n\n".join(filter(None, parts))


def stamp(part, load):
    return f"`benchmarks/run.py {part}`, {datetime.now(UTC):%Y-%m-%d}, load average {load:.1f} at its start."


def setup():
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    machine = f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB"
    rows = [
        ["Machine", f"{machine}, {platform.system()}"],
        ["Python", f"{platform.python_version()}, with SQLite {sqlite3.sqlite_version}"],
        *([name, installed.get(name, "not installed")] for name in PACKAGES),
    ]
    return table(["", "Version"], rows)


def fill(page, section, text):
    """Replace what stands between a section's two comments."""
    opening, closing = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, rest = page.read_text("utf-8").split(opening)
    page.write_text(f"{before}{opening}\n\n{text}\n\n{closing}{rest.split(closing)[1]}", "utf-8")
