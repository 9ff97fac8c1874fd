"""`callwarden run`: answers one prompt with a target's tools."""

from __future__ import annotations

import re
import shlex
import sys
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from callwarden.cli._common import (
    InputError,
    load_deps,
    load_target,
    make_caller,
    print_json,
    printable,
    reserve_stdout,
    say,
)
from callwarden.cli._ledger_options import login
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent
from callwarden.cli._operations import as_json as operation_json
from callwarden.cli._operations import describe
from callwarden.cli._trace import Trace, show

if TYPE_CHECKING:
    from callwarden import Agent, Caller, Operation, Run, Runtime

app = typer.Typer()

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": None}


@app.command()
def run(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="The user's message; leave it out to resume --run-id.")
    ] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    tenant: Annotated[str | None, typer.Option(metavar="T", help="The caller's tenant; writes need one.")] = None,
    user: Annotated[str | None, typer.Option(metavar="U", help="The caller's user.")] = None,
    scope: Annotated[list[str] | None, typer.Option(metavar="S", help="A scope of the caller; repeatable.")] = None,
    deps: Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it.")] = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the run, or go on with it.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Carry history between runs.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the run as one JSON object.")] = False,
) -> None:
    """Answer one prompt with the target's tools, showing each call and its result."""
    from callwarden.runtime._sync import run_sync

    if prompt is None and run_id is None:
        raise InputError("give a prompt, or --run-id to go on with an earlier run")
    if "" in (run_id, conversation):
        raise InputError("--run-id and --conversation cannot be empty")
    stdout = reserve_stdout() if as_json else None
    agent = make_agent(load_target(target), model=model, base_url=base_url, api=api)
    server = base_url and re.sub("//.*@", "//", base_url)  # a password is never printed
    options = {"model": model, "base-url": server, "api": api, "tenant": tenant, "user": user, "deps": deps}
    words = [word for name, value in options.items() if value is not None for word in (f"--{name}", value)]
    command = _Command(
        agent=agent,
        caller=make_caller(agent.runtime, tenant, user, scope or []),
        deps=load_deps(deps),
        again=["callwarden", "run", target, *words, *(word for name in scope or () for word in ("--scope", name))],
        json_output=stdout,
        trace=Trace(),
    )
    try:
        completed = command.answer(prompt, run_id, conversation)
    finally:
        run_sync(agent.runtime.aclose())
    if not completed:
        raise typer.Exit(1)


@dataclass(frozen=True, kw_only=True)
class _Command:
    agent: Agent[Any]
    caller: Caller | None
    deps: Any
    again: list[str]
    """This command without its prompt, to which `--run-id` is added to go on."""
    json_output: TextIO | None
    trace: Trace

    def answer(self, prompt: str | None, run_id: str | None, conversation: str | None) -> bool:
        """Takes the run as far as it can go, reports it, and says whether it completed."""
        from callwarden import LedgerError, ModelError

        try:
            run = self._start(prompt, run_id, conversation)
            while run.status == "awaiting_approval" and self._decide(run):
                run = self.agent.resume_sync(run.id, caller=self.caller, deps=self.deps)
        except (ModelError, LedgerError) as error:
            if interrupted := getattr(error, "run", None):  # a write may be done already, and the user must know
                self._report(interrupted)
            raise
        self._report(run)
        return run.status == "completed"

    def _start(self, prompt: str | None, run_id: str | None, conversation: str | None) -> Run[Any]:
        try:
            if prompt is None:
                return self.agent.resume_sync(str(run_id), caller=self.caller, deps=self.deps)
            return self.agent.run_sync(
                prompt, caller=self.caller, deps=self.deps, run_id=run_id, conversation_id=conversation
            )
        except (LookupError, ValueError) as error:  # no such run, an empty prompt, a known id with another prompt
            raise InputError(str(error)) from error

    def _decide(self, run: Run[Any]) -> bool:
        """Asks about each pending operation, if there is a terminal, and says whether any was decided."""
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        self.trace.results(run)
        decided = [_ask_and_record(self.agent.runtime, operation) for operation in run.pending]
        return any(decided)

    def _report(self, run: Run[Any]) -> None:
        if self.json_output:
            print_json(_as_json(run), file=self.json_output)
        else:
            self.trace.results(run)
            self.trace.answer(run)
        if run.status == "awaiting_approval" or (run.status == "interrupted" and run.results):
            self._say_how_to_go_on(run)

    def _say_how_to_go_on(self, run: Run[Any]) -> None:
        ledger = _ledger_argument(self.agent.runtime)
        for operation in run.pending:
            show("pending", describe(operation))
        if ledger is None:
            say("\nThis run cannot be resumed, as it is stored nowhere. Give the Runtime a file or a URL as ledger.")
            return
        say("\nTo go on (or put deny in the place of approve):" if run.pending else "\nTo go on:")
        for operation in run.pending:
            options = ["--ledger", ledger, "--tenant", operation.caller.tenant, "--by", login()]
            say(f"  {shlex.join(['callwarden', 'ops', 'approve', operation.id, *options])}")
        say(f"  {shlex.join([*self.again, '--run-id', run.id])}")


def _ask_and_record(runtime: Runtime, operation: Operation) -> bool:
    from callwarden.runtime._sync import run_sync

    approved = _ask(operation)
    if approved is None:
        return False
    decide = runtime.approve if approved else runtime.deny
    try:
        run_sync(decide(operation.id, tenant=operation.caller.tenant, by=login()))
    except ValueError as error:  # it expired, or someone else decided, while the question was on the screen
        show("too late", error)
    return True


def _ask(operation: Operation) -> bool | None:
    """Yes, no, or None for later. The question goes to standard error, so that a pipe does not swallow it."""
    print(printable(f"\nApproval needed: {describe(operation)}"), file=sys.stderr)
    while True:
        print("Approve? [y]es, [n]o, or Enter to decide later: ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip().lower()
        if answer in _ANSWERS:
            return _ANSWERS[answer]


def _ledger_argument(runtime: Runtime) -> str | None:
    """What `--ledger` takes to reach the same ledger, without its password. None if no other process can."""
    if runtime._ledger is None or (address := runtime._ledger.address).kind == "memory":
        return None
    if not address.secrets:
        return address.target
    user = re.match(r"postgresql://([\w.%-]+)(?::.*)?@", address.target)
    return address.name.replace("://", f"://{user[1]}@", 1) if user else address.name


def _as_json(run: Run[Any]) -> dict[str, Any]:
    from pydantic_core import to_jsonable_python

    def result_json(result: Any) -> dict[str, Any]:
        return {name: value for name, value in vars(result).items() if not name.startswith("_")}

    return {
        "id": run.id,
        "status": run.status,
        "text": run.text,
        "output": to_jsonable_python(run.output, fallback=str),
        "reason": run.reason,
        "revision": run.revision,
        "results": [result_json(result) for result in run.results],
        "pending": [operation_json(operation) for operation in run.pending],
        "unsettled": [result_json(result) for result in run.unsettled],
        "usage": {**asdict(run.usage), "total_tokens": run.usage.total_tokens},
    }
