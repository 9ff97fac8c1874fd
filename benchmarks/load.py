"""Many runs at once, and many runs in a row."""

import asyncio
import contextlib
import functools
import gc
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from contenders import BY_HAND, CONTENDERS, READS, WRITES
from harness import Failed, Remote
from report import against, failures, number, paragraphs, table
from workload import Task, model_server, shop

AT_ONCE, IN_A_ROW = 1000, 20_000
SAMPLES = 10
FLAT = 5  # per cent by which memory may grow after the first sample
GATHERING = 25  # seconds for which a handler waits for the others: less than a tool's default timeout


@contextlib.asynccontextmanager
async def crowd(name, url, count):
    """Handlers wait for one another, which shows that the runs do overlap."""
    arrived, inside, peak, everyone = 0, 0, 0, asyncio.Event()

    def waiting(function):
        @functools.wraps(function)
        async def handler(**arguments):
            nonlocal arrived, inside, peak
            arrived, inside, peak = arrived + 1, inside + 1, max(peak, inside + 1)
            if arrived == count:
                everyone.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(everyone.wait(), GATHERING)
            inside -= 1
            return await function(**arguments)

        return handler

    async def run_all():
        cpu, wall = time.process_time(), time.perf_counter()
        errors = await asyncio.gather(*(Task().give_to(ask) for _ in range(count)), return_exceptions=True)
        cpu, wall, right = time.process_time() - cpu, time.perf_counter() - wall, errors.count(None)
        completed = f"{right:,}" if right == count else f"**{right:,}, missed**"
        return [completed, f"{peak:,}", number(cpu * 1000 / count), number(wall)]

    async with CONTENDERS[name](url, "responses", [waiting(function) for function in shop()]) as ask:
        yield run_all


@contextlib.asynccontextmanager
async def procession(name, url):
    async def run_then_weigh(count):
        for _ in range(count):
            await Task().give_to(ask)
        gc.collect()
        kilobytes = subprocess.run(["ps", "-o", "rss=", "-p", str(os.getpid())], capture_output=True, check=True).stdout
        return int(kilobytes) / 1024, sys.getallocatedblocks()

    async with CONTENDERS[name](url, "responses", shop()) as ask:
        yield run_then_weigh


def _at_once(name, count):
    with model_server() as url, Remote(crowd, name, url, count) as run_all:
        return run_all()


def _in_a_row(name, count):
    with model_server() as url, Remote(procession, name, url) as run_then_weigh:
        sizes, blocks = zip(*(run_then_weigh(count // SAMPLES) for _ in range(SAMPLES)), strict=True)
    grown = against(100 * (max(sizes) / sizes[0] - 1), FLAT)
    return [*(f"{sizes[n]:.1f}" for n in (0, SAMPLES // 2 - 1, -1)), grown, f"{blocks[0]:,} → {blocks[-1]:,}"]


def _attempt(measure, name, count):
    try:
        return measure(name, count)
    except Failed as failure:
        return failure


def _table(head, results):
    failed = ["**failed**"] * (len(head) - 1)
    rows = [[name, *(failed if isinstance(cells, Failed) else cells)] for name, cells in results.items()]
    return paragraphs(table(head, rows), failures(results))


def section(page, *, quick):
    at_once, in_a_row = (5, SAMPLES) if quick else (AT_ONCE, IN_A_ROW)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # then the runs that get no socket show as failed
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * at_once), hard))
    crowds = {name: _attempt(_at_once, name, at_once) for name in (BY_HAND, READS, WRITES)}
    with ThreadPoolExecutor() as pool:  # nothing is timed here, so the two may share the machine
        started = {name: pool.submit(_attempt, _in_a_row, name, in_a_row) for name in (READS, WRITES)}
    marks = [f"MiB after {runs:,}" for runs in (in_a_row // SAMPLES, in_a_row // 2, in_a_row)]
    return paragraphs(
        _table([f"{at_once:,} runs at once", "Right answers", "Handlers at once", "CPU per run, ms", "All, s"], crowds),
        _table(
            ["Runs in a row", *marks, f"Growth, %; target at most {FLAT}", "Python's live blocks"],
            {name: future.result() for name, future in started.items()},
        ),
    )
