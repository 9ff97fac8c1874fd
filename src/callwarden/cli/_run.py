"""`callwarden run`: answers one prompt with a target's tools, and prints each call and its result.

When a write needs approval, a user at a terminal is asked at once. Otherwise the run stays paused in the ledger, and
the command prints the commands that approve the write and go on with the run.
"""

from __future__ import annotations

import re
import shlex
import sys
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, TextIO

import typer

from callwarden import Agent, Caller, LedgerError, ModelError, Operation, Result, Run, Runtime
from callwarden._internals import RuntimeView, run_sync
from callwarden.cli._errors import InputError
from callwarden.cli._ledger_options import login_name
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent
from callwarden.cli._operations import as_json as operation_json
from callwarden.cli._operations import describe_for_approval
from callwarden.cli._output import print_json, print_note, print_text, reserve_stdout
from callwarden.cli._target_options import (
    CallerScopeOption,
    CallerTenantOption,
    CallerUserOption,
    DepsOption,
    TargetArgument,
    make_caller,
)
from callwarden.cli._targets import load_deps, load_target
from callwarden.cli._trace import Trace, print_answer, print_labelled

app = typer.Typer()

_APPROVAL_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": None}


@app.command()
def run(
    target: TargetArgument,
    prompt: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="The user's message; leave it out to resume --run-id.")
    ] = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    tenant: CallerTenantOption = None,
    user: CallerUserOption = None,
    scope: CallerScopeOption = None,
    deps: DepsOption = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the run, or go on with it.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Carry history between runs.")] = None,
    locale: Annotated[str | None, typer.Option(metavar="TAG", help="The language of receipts, such as fr.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the run as one JSON object.")] = False,
) -> None:
    """Answer one prompt with the target's tools, showing each call and its result."""
    if prompt is None and run_id is None:
        raise InputError("give a prompt, or --run-id to go on with an earlier run")
    if "" in (run_id, conversation):
        raise InputError("--run-id and --conversation cannot be empty")
    json_output = reserve_stdout() if as_json else None
    agent = make_agent(load_target(target), model=model, base_url=base_url, api=api)

    url_without_password = None if base_url is None else re.sub("//.*@", "//", base_url)
    options = [
        ("--model", model),
        ("--base-url", url_without_password),
        ("--api", api),
        ("--tenant", tenant),
        ("--user", user),
        ("--deps", deps),
        *(("--scope", name) for name in scope or ()),
    ]
    resume_command = ["callwarden", "run", target]
    for flag, value in options:
        if value is not None:
            resume_command += [flag, value]

    runner = _Runner(
        agent=agent,
        caller=make_caller(agent.runtime, tenant, user, scope or []),
        deps=load_deps(deps),
        locale=locale,
        resume_command=resume_command,
        json_output=json_output,
    )
    try:
        completed = runner.run(prompt, run_id, conversation)
    finally:
        agent.runtime.close()
    if not completed:
        raise typer.Exit(1)


@dataclass(frozen=True, kw_only=True)
class _Runner:
    """Takes one run through its pauses for approval, and prints it."""

    agent: Agent[Any]
    caller: Caller | None
    deps: Any
    locale: str | None
    resume_command: list[str]
    """The present command without its prompt. With `--run-id` added, it goes on with the run."""
    json_output: TextIO | None
    trace: Trace = field(default_factory=Trace)

    def run(self, prompt: str | None, run_id: str | None, conversation: str | None) -> bool:
        """Take the run as far as it can go, report it, and say whether it completed."""
        try:
            run = self._start_or_resume(prompt, run_id, conversation)
            while run.status == "awaiting_approval" and self._ask_for_decisions(run):
                run = self.agent.resume_sync(run.id, caller=self.caller, deps=self.deps)
        except (ModelError, LedgerError) as error:
            interrupted = getattr(error, "run", None)
            if interrupted:  # A write may be done already, and the user must be told.
                self._report(interrupted)
            raise
        self._report(run)
        return run.status == "completed"

    def _start_or_resume(self, prompt: str | None, run_id: str | None, conversation: str | None) -> Run[Any]:
        try:
            if prompt is None:
                return self.agent.resume_sync(str(run_id), caller=self.caller, deps=self.deps)
            return self.agent.run_sync(
                prompt,
                caller=self.caller,
                deps=self.deps,
                run_id=run_id,
                conversation_id=conversation,
                locale=self.locale,
            )
        except (LookupError, ValueError) as error:
            # There is no such run, the prompt is empty, or the id belongs to a run with another prompt.
            raise InputError(str(error)) from error

    def _ask_for_decisions(self, run: Run[Any]) -> bool:
        """Ask about each pending operation, if there is a terminal, and say whether any was decided."""
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        self.trace.print_new_results(run)
        any_decided = False
        for operation in run.pending:
            approved = _ask_for_approval(operation)
            if approved is not None:
                _record_decision(self.agent.runtime, operation, approved=approved)
                any_decided = True
        return any_decided

    def _report(self, run: Run[Any]) -> None:
        if self.json_output:
            print_json(_run_json(run), file=self.json_output)
        else:
            self.trace.print_new_results(run)
            print_answer(run)
        was_interrupted_midway = run.status == "interrupted" and run.results
        if run.status == "awaiting_approval" or was_interrupted_midway:
            self._print_how_to_go_on(run)

    def _print_how_to_go_on(self, run: Run[Any]) -> None:
        for operation in run.pending:
            print_labelled("pending", describe_for_approval(operation))
        ledger = _ledger_argument(self.agent.runtime)
        if ledger is None:
            print_text(
                "\nThis run cannot be resumed, as it is stored nowhere. Give the Runtime a file or a URL as ledger."
            )
            return
        print_text("\nTo go on (or put deny in the place of approve):" if run.pending else "\nTo go on:")
        for operation in run.pending:
            options = ["--ledger", ledger, "--tenant", operation.caller.tenant, "--by", login_name()]
            print_text(f"  {shlex.join(['callwarden', 'ops', 'approve', operation.id, *options])}")
        print_text(f"  {shlex.join([*self.resume_command, '--run-id', run.id])}")


def _ask_for_approval(operation: Operation) -> bool | None:
    """True, False, or None for "later". The question goes to standard error, so that a pipe does not swallow it."""
    print_note(f"\nApproval needed: {describe_for_approval(operation)}")
    while True:
        print_note("Approve? [y]es, [n]o, or Enter to decide later: ", end="")
        answer = sys.stdin.readline().strip().lower()
        if answer in _APPROVAL_ANSWERS:
            return _APPROVAL_ANSWERS[answer]


def _record_decision(runtime: Runtime, operation: Operation, *, approved: bool) -> None:
    decide = runtime.approve if approved else runtime.deny
    try:
        run_sync(decide(operation.id, tenant=operation.caller.tenant, by=login_name()))
    except ValueError as error:  # It expired, or someone else decided, while the question was on the screen.
        print_labelled("too late", error)


def _ledger_argument(runtime: Runtime) -> str | None:
    """What `--ledger` takes to reach the same ledger, without its password. None if no other process can reach it."""
    address = RuntimeView(runtime).ledger_address
    if address is None or address.kind == "memory":
        return None
    if not address.secrets:
        return address.target
    # `address.name` is the URL with no credentials at all. The user's name is no secret, so it is put back.
    credentials = re.match(r"postgresql://(?P<user>[\w.%-]+)(?::.*)?@", address.target)
    if credentials is None:
        return address.name
    return address.name.replace("://", f"://{credentials['user']}@", 1)


def _run_json(run: Run[Any]) -> dict[str, Any]:
    from pydantic_core import to_jsonable_python

    return {
        "id": run.id,
        "status": run.status,
        "text": run.text,
        "output": to_jsonable_python(run.output, fallback=str),
        "reason": run.reason,
        "revision": run.revision,
        "results": [_result_json(result) for result in run.results],
        "pending": [operation_json(operation) for operation in run.pending],
        "unsettled": [_result_json(result) for result in run.unsettled],
        "receipts": [asdict(receipt) for receipt in run.receipts],
        "usage": {**asdict(run.usage), "total_tokens": run.usage.total_tokens},
    }


def _result_json(result: Result) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if not name.startswith("_")}
