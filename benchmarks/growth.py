"""What ten times as much costs: tools, calls, stream chunks and argument size."""

import contextlib
from functools import partial

from contenders import callwarden, declare
from harness import Remote, interleaved, timed
from report import against, cpu, failures, number, paragraphs, ratio, table
from workload import Task, model_server, shop

ROUNDS = 7
LIMIT = 12


@contextlib.asynccontextmanager
async def declaring(url, sizes):
    from callwarden import Runtime

    async def build(count):
        Runtime(declare(shop(count), writes=False)).definitions("responses")

    yield lambda size, repeat: timed(partial(build, size), repeat)


@contextlib.asynccontextmanager
async def running(url, sizes, *, field, api="responses", **options):
    async with contextlib.AsyncExitStack() as stack:
        runs = {}
        for size in sizes:
            task = Task(**{field: size})
            ask = await stack.enter_async_context(callwarden(url, api, shop(task.tools), **options))
            runs[size] = partial(task.give_to, ask)
        yield lambda size, repeat: timed(runs[size], repeat)


# The smaller sizes are large enough for a quadratic step to show, and the larger stay inside the product's limits.
CASES = {
    "Tools, declared and built into a runtime": (20, declaring),
    "Tools, offered in a run": (100, partial(running, field="tools")),
    "Calls in a turn, reads": (12, partial(running, field="calls")),
    "Calls in a turn, writes": (12, partial(running, field="calls", writes=True)),
    "Chunks of streamed text, Chat": (500, partial(running, field="words", api="chat", stream=True)),
    "Chunks of streamed text, Responses": (500, partial(running, field="words", stream=True)),
    "Items in a streamed argument, Chat": (250, partial(running, field="notes", api="chat", stream=True)),
    "Items in a streamed argument, Responses": (250, partial(running, field="notes", stream=True)),
    "Items of 11 characters in an argument, read": (5000, partial(running, field="notes")),
    "Items of 11 characters in an argument, write": (5000, partial(running, field="notes", writes=True)),
}


def section(page, *, quick):
    rows, failed = [], {}
    with model_server() as url:
        for name, (size, service) in CASES.items():
            sizes = (1, 10) if quick else (size, 10 * size)
            with Remote(service, url, sizes) as remote:
                measures = {"small": partial(remote, sizes[0], 5), "large": partial(remote, sizes[1], 1)}
                small, large = map(cpu, interleaved(measures, 1 if quick else ROUNDS).values())
            failed[name] = times = ratio(large, small)
            rows.append(
                [name, f"{sizes[0]:,} → {sizes[1]:,}", f"{number(small)} → {number(large)}", against(times, LIMIT)]
            )
    return paragraphs(
        table(["What grows", "Size", "CPU, ms", f"Ratio; target at most {LIMIT}"], rows), failures(failed)
    )
