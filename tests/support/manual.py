"""Runs the Python blocks of a page of the manual, from top to bottom, as one program."""

import re
import sys

from support.command import execute

# A page may use `await` at its top level, as a notebook does.
RUNNER = """
import ast, asyncio, inspect, sys
code = compile(open(sys.argv[1], encoding="utf-8").read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if inspect.iscoroutine(pending := eval(code, globals())):
    asyncio.run(pending)
"""


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page, folder):
    blocks = python_blocks(page)
    assert blocks, f"{page} has no example"
    (folder / "page.py").write_text("\n".join(blocks), "utf-8")
    done = execute([sys.executable, "-c", RUNNER, "page.py"], cwd=folder)
    assert done.returncode == 0, done.stderr
