"""Runs the command line, or a script, in a process of its own as a user would, or else in this one."""

import atexit
import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from callwarden.cli._app import main

CALLWARDEN = [sys.executable, "-m", "callwarden"]
_PROVIDERS = ("OPENAI_", "AZURE_", "ANTHROPIC_", "AWS_", "GEMINI_", "GOOGLE_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_")
_URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
# No SDK may look for the developer's own credentials, or upload traces. Anthropic's looks unless it has a key.
_OFFLINE = {
    "ANTHROPIC_API_KEY": "scripted",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}

# This port is ours and never listens, so a request to it is refused.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
atexit.register(_closed_port.close)


def environment(model=None, **settings):
    """The variables of a child process."""
    return {**offline_environment(model), "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1", **settings}


def offline_environment(model=None):
    """This process's variables without any real key, address or proxy; pointed at a ScriptedModel if given one."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(_PROVIDERS) and not k.lower().endswith("_proxy")}
    # With no model, the address is a closed port, so that no test can reach a real API by mistake.
    url = model.base_url if model else f"http://127.0.0.1:{_closed_port.getsockname()[1]}/v1"
    env |= dict.fromkeys(_URL_VARIABLES, url)
    env |= _OFFLINE
    if model:
        env["OPENAI_API_KEY"] = env["GEMINI_API_KEY"] = "scripted"
    return env


def execute(command, *, model=None, cwd=None, env=None, stdin=""):
    """Gives the finished process, with `returncode`, `stdout` and `stderr` as text."""
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(model, **(env or {})),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=240,
    )


def callwarden(*arguments, **options):
    """`callwarden ARGUMENTS`, with the options of `execute`. A traceback fails the test."""
    done = execute([*CALLWARDEN, *arguments], **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def in_this_process(monkeypatch, capsys, *arguments):
    """`callwarden ARGUMENTS` from its real entry point, which is much quicker than starting a process."""
    monkeypatch.setattr(sys, "argv", ["callwarden", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit:
        main()
    out, err = capsys.readouterr()
    return SimpleNamespace(code=exit.value.code, out=out, err=err, json=lambda: json.loads(out))
