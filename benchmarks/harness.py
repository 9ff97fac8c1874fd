"""Keeps each thing that is measured in a process of its own, so that no heap, import or crash is shared."""

import asyncio
import contextlib
import multiprocessing
import os
import time
from statistics import median
from typing import NamedTuple

PATIENCE = 600  # seconds for one answer, after which a process counts as failed

OFFLINE = {
    "OPENAI_API_KEY": "scripted",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}
_INHERITED = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OTEL_")


def stay_on_loopback():
    """Drop the keys, proxies and tracing settings that this process and its children would inherit."""
    for name in list(os.environ):
        if name.startswith(_INHERITED) or "_proxy" in name.lower():
            del os.environ[name]
    os.environ.update(OFFLINE)


class Failed(Exception):
    """What a table shows in the place of a figure."""


class Died(Failed):
    """The process ended without an answer."""


class Cost(NamedTuple):
    """Milliseconds for one repetition. CPU is that of all the process's threads."""

    cpu: float
    wall: float


async def timed(action, repeat):
    """The mean cost of `action`, after one untimed go that reopens connections and warms the caches."""
    await action()
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(repeat):
        await action()
    return Cost((time.process_time() - cpu) * 1000 / repeat, (time.perf_counter() - wall) * 1000 / repeat)


def interleaved(measures, rounds):
    """The median `Cost` of each named measure, or its `Failed`. Each round takes them all, from another start."""
    names, costs, failures = list(measures), {name: [] for name in measures}, {}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            if name not in failures:
                try:
                    costs[name].append(measures[name]())
                except Failed as failure:
                    failures[name] = failure
    return {name: failures.get(name) or Cost(*map(median, zip(*costs[name], strict=True))) for name in names}


class Remote:
    """Enters `service(*args)`, an async context manager, in a new process. Calling this calls what it yields."""

    def __init__(self, service, *args, start="spawn"):
        context = multiprocessing.get_context(start)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(theirs, service, args), daemon=True)
        self._process.start()
        theirs.close()

    def __call__(self, *args):
        with contextlib.suppress(OSError):  # it has ended, and may have left its reason in the pipe
            self._pipe.send(args)
        if not self._pipe.poll(PATIENCE):
            self._process.kill()
            raise Failed(f"no answer in {PATIENCE} s")
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise Died("its process died") from None
        if isinstance(answer, Failed):
            raise answer
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.close()
        self._process.join(10)
        self._process.kill()


def _main(pipe, service, args):
    async def serve():
        async with service(*args) as handle:
            with contextlib.suppress(EOFError):
                while True:
                    request = pipe.recv()
                    try:
                        answer = await handle(*request)
                    except Exception as error:
                        answer = _failure(error)
                    pipe.send(answer)

    try:
        asyncio.run(serve())
    except Exception as error:
        pipe.send(_failure(error))


def _failure(error):
    return Failed(f"{type(error).__name__}: {error}".splitlines()[0][:200])
