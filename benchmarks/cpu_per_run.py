"""The client's CPU for one run, beside the peers."""

import contextlib
from functools import partial

from chart import draw
from contenders import BY_HAND, CONTENDERS, DURABLE_PEER, FRAMEWORKS, READS, WRITES
from harness import Remote, interleaved, timed
from report import against, cpu, failures, number, paragraphs, ratio, table, wall
from workload import Task, model_server, shop

APIS = {"Chat": "chat", "Responses": "responses"}
# Each task, and the runs of it that one round times.
TASKS = {"1 call": (Task(), 10), "10 parallel calls": (Task(calls=10), 5), "30 turns": (Task(turns=30), 1)}
ROUNDS = 21
TARGETS = [
    ("Reads / the fastest framework", "1/3", 1 / 3, READS, FRAMEWORKS),
    ("Reads / by hand on the SDK", "1", 1, READS, [BY_HAND]),
    ("Writes / LangGraph with SQLite", "1/2", 1 / 2, WRITES, [DURABLE_PEER]),
]


@contextlib.asynccontextmanager
async def runner(contender, url, api):
    async with contender(url, api, shop()) as ask:
        yield lambda task, repeat: timed(partial(task.give_to, ask), repeat)


def measure(contenders, *, quick, apis=APIS):
    """The cost of each contender, by API and task."""
    costs = {}
    with model_server() as url:
        for label, api in apis.items():
            with contextlib.ExitStack() as stack:
                remotes = {name: stack.enter_context(Remote(runner, c, url, api)) for name, c in contenders.items()}
                for title, (task, repeat) in TASKS.items():
                    measures = {name: partial(run, task, 1 if quick else repeat) for name, run in remotes.items()}
                    costs[label, title] = interleaved(measures, 1 if quick else ROUNDS)
    return costs


def section(page, *, quick):
    costs = measure(CONTENDERS, quick=quick)
    columns, head = costs.values(), [f"{api}, {title}" for api, title in costs]
    bars = {key: {name: cpu(cost) for name, cost in column.items()} for key, column in costs.items()}
    page.with_suffix(".svg").write_text(draw(bars, ours=(READS, WRITES), apart=WRITES), "utf-8")

    def row(name, read):
        return [name, *(number(read(column[name])) for column in columns)]

    def target(title, shown, limit, ours, theirs):
        ratios = (ratio(column[ours], *(column[name] for name in theirs)) for column in bars.values())
        return [title, shown, *(against(each, limit) for each in ratios)]

    by_cell = {f"{name} ({', '.join(key)})": cost for key, column in costs.items() for name, cost in column.items()}
    return paragraphs(
        f"![CPU per run for each contender, as in the table below]({page.with_suffix('.svg').name})",
        table(["CPU, ms", *head], [row(name, cpu) for name in CONTENDERS]),
        table(["Ratio of CPU", "Target, at most", *head], [target(*each) for each in TARGETS]),
        table(["Elapsed, ms", *head], [row(name, wall) for name in (WRITES, DURABLE_PEER)]),
        failures(by_cell),
    )
