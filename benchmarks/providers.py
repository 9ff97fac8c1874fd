"""The client's CPU for one run on Anthropic's and Gemini's APIs, beside pydantic-ai."""

from contenders import CONTENDERS, READS
from cpu_per_run import measure
from report import against, cpu, failures, number, paragraphs, ratio, table

APIS = {"Anthropic": "anthropic", "Gemini": "gemini"}
PEER = "pydantic-ai"


def section(page, *, quick):
    names = (READS, PEER)
    costs = measure({name: CONTENDERS[name] for name in names}, quick=quick, apis=APIS)
    rows = [[name, *(number(cpu(column[name])) for column in costs.values())] for name in names]
    ratios = [against(ratio(cpu(column[READS]), cpu(column[PEER])), 1 / 3) for column in costs.values()]
    by_cell = {f"{name} ({', '.join(key)})": cost for key, column in costs.items() for name, cost in column.items()}
    return paragraphs(
        table(["CPU, ms", *map(", ".join, costs)], [*rows, ["Ratio; target at most 1/3", *ratios]]),
        failures(by_cell),
    )
