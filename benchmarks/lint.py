"""Times `callwarden lint`, start-up included, on files of more and more tools.

Run: python benchmarks/lint.py
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def definition(n):
    """A tool of eight fields with a few faults. Its names and words are its own, so that no cache serves it."""
    line = {
        "type": "object",
        "properties": {
            f"sku_{n}_id": {"type": "string", "description": f"The item, as catalogue {n} knows it."},
            f"quantity_{n}": {"type": "integer", "description": f"How many to take from shelf {n}."},
        },
    }
    properties = {
        f"order_{n}_id": {"type": "string", "pattern": "^ORD-[0-9]+$", "description": f"An order of shop {n}."},
        f"montant_{n}": {"type": "number", "description": f"Ce que la boutique {n} rend au client."},
        f"speed_{n}": {"type": "string", "description": f"How depot {n} ships. One of slow, fast or express."},
        f"due_{n}_date": {"type": ["string", "null"], "description": "When the parcel should arrive."},
        f"gift_{n}": {"type": "boolean", "default": False, "description": f"Wrap it in paper {n}."},
        f"lines_{n}": {"type": "array", "items": {"$ref": "#/$defs/Line"}, "description": "What to ship."},
    }
    parameters = {"type": "object", "properties": properties, "required": [f"order_{n}_id"], "$defs": {"Line": line}}
    description = f"Change an order of shop {n} before it leaves the depot."
    return {"type": "function", "name": f"update_order_{n}", "description": description, "parameters": parameters}


def measure(path):
    """Wall and CPU seconds of one run, and its number of findings."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "callwarden", "lint", path.name, "--json"]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, check=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, len(json.loads(done.stdout))


def main():
    print("tools  findings  wall s  CPU s  (median of 11)")
    with tempfile.TemporaryDirectory() as folder:
        for count in (1, 1_000, 2_000, 4_000):
            path = Path(folder, "tools.json")
            path.write_text(json.dumps([definition(n) for n in range(count)]))
            wall, cpu, findings = map(statistics.median, zip(*(measure(path) for _ in range(11)), strict=True))
            print(f"{count:5}  {findings:8}  {wall:6.2f}  {cpu:5.2f}", flush=True)


if __name__ == "__main__":
    main()
