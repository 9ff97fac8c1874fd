"""Follows the tutorial in an empty folder: saves its files, types its commands, and compares what they print.

The install step is left out, as the tests reach no network. In the page's output, `...` stands for any lines.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
BLOCK = re.compile(r'^```(?:python title="(.+?)"|console)\n(.*?)^```', re.DOTALL | re.MULTILINE)
OPERATION_ID = re.compile(r"op_[0-9a-f]{32}")


class Reader:
    """Somebody at a shell, who puts their own operation's id in the place of the page's."""

    def __init__(self, folder):
        self.folder = folder
        self.operation_id = ""
        self.exports = []
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "CALLWARDEN_"))
        }
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**inherited, "PATH": programs, "PYTHONUTF8": "1"}

    def with_own_id(self, text):
        return OPERATION_ID.sub(self.operation_id, text)

    def type(self, command):
        if command.startswith("export "):
            self.exports.append(command)
        script = "\n".join([*self.exports, self.with_own_id(command)])
        done = subprocess.run(
            ["sh", "-c", script], cwd=self.folder, env=self.environment, capture_output=True, encoding="utf-8"
        )
        if done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return done.stdout + "Killed\n"  # Each shell words this in its own way.
        assert done.returncode == 0, f"$ {command}\n{done.stderr}"
        found = OPERATION_ID.search(done.stdout)
        if found and not self.operation_id:
            self.operation_id = found[0]
        return done.stdout + done.stderr


def without_times_and_padding(output):
    output = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", output)
    return re.sub(r" +$", "", output, flags=re.MULTILINE)


def matches(shown, printed):
    parts = without_times_and_padding(shown).split("...\n")
    pattern = r"(?:.*\n)*".join(re.escape(part) for part in parts)
    return re.fullmatch(pattern, without_times_and_padding(printed)) is not None


def test_each_step_prints_what_the_page_shows(tmp_path):
    reader = Reader(tmp_path)
    for file_name, text in BLOCK.findall(TUTORIAL.read_text("utf-8")):
        if file_name:
            (tmp_path / file_name).write_text(text, "utf-8")
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            printed = reader.type(command)
            assert matches(reader.with_own_id(shown), printed), f"$ {command}\n{printed}"

    assert (tmp_path / "bank.txt").read_text() == f"{reader.operation_id} ORD-1042 4990\n"


@pytest.mark.parametrize(
    ("shown", "printed"),
    [("paid\n", "paid\npaid\n"), ("Killed\n", ""), ("...\nunknown\n", "id\nfailed\n"), ("", "Traceback\n")],
)
def test_other_output_is_noticed(shown, printed):
    assert not matches(shown, printed)
