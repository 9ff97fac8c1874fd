"""What a new process pays before it can serve: callwarden made ready, beside the frameworks merely imported."""

import compileall
import importlib.util
import resource
import subprocess
import sys
import time
from functools import partial

from contenders import scratch
from harness import Cost, Failed, interleaved
from report import against, cpu, failures, number, paragraphs, ratio, table, wall

ROUNDS = 7

READY = '''
from callwarden import Runtime, Write, tool

@tool(Write(key=["order_id"]), resource="order:{order_id}")
def refund(order_id: str, cents: int) -> str:
    """Refund an order.

    Args:
        order_id: Canonical order id.
        cents: The amount.
    """

runtime = Runtime([refund], ledger="ledger.db")
runtime.definitions("responses")
'''
OURS = "callwarden: import, declare a tool, build a runtime"
FRAMEWORKS = {
    "openai-agents: `import agents`": "import agents",
    "pydantic-ai: `import pydantic_ai`": "import pydantic_ai",
    "LangChain: `import langchain.agents`": "import langchain.agents",
    "LangGraph: `import langgraph.graph`": "import langgraph.graph",
}
# callwarden and some of the peers put imports off until first use. These rows show what is paid in the end.
PROGRAMS = {
    "Python alone": "pass",
    OURS: READY,
    **FRAMEWORKS,
    "callwarden, then open its ledger and import the SDK": f"{READY}\nimport openai\nwith runtime: pass",
    "pydantic-ai with its OpenAI models": "import pydantic_ai.models.openai",
    "LangChain with its OpenAI models": "import langchain.agents, langchain_openai",
}


def process_cost(*arguments, cwd=None):
    """Run Python to its end, and give its cost and its output."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    elapsed, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise Failed(done.stderr.strip().rpartition("\n")[2] or f"exit {done.returncode}")
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(used * 1000, elapsed * 1000), done.stdout


def _start(program):
    with scratch() as folder:
        return process_cost("-c", program, cwd=folder)[0]


def section(page, *, quick):
    # pip compiles the peers but not an editable install, and PYTHONDONTWRITEBYTECODE would keep it that way.
    compileall.compile_dir(importlib.util.find_spec("callwarden").submodule_search_locations[0], quiet=1)
    measures = {name: partial(_start, program) for name, program in PROGRAMS.items()}
    costs = interleaved(measures, 1 if quick else ROUNDS)
    share = ratio(cpu(costs[OURS]), *(cpu(costs[name]) for name in FRAMEWORKS))
    rows = [[name, number(cpu(cost)), number(wall(cost))] for name, cost in costs.items()]
    target = ["callwarden made ready / the lightest framework's import", "1/3", against(share, 1 / 3)]
    return paragraphs(
        table(["A new process", "CPU, ms", "Elapsed, ms"], rows),
        table(["Ratio of CPU", "Target, at most", "Measured"], [target]),
        failures(costs),
    )
