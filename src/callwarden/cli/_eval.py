"""`callwarden eval`: puts cases to a model, shows the progress, and reports which ones it passed."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from callwarden._internals import RuntimeView, run_sync
from callwarden.cli._errors import InputError
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent
from callwarden.cli._output import print_json, print_note, reserve_stdout
from callwarden.cli._target_options import TargetArgument
from callwarden.cli._targets import load_object, load_target, runtime_of

app = typer.Typer()


@app.command()
def evaluate(
    target: TargetArgument,
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="A YAML or JSON Lines file.")],
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    deps: Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it for each run.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Runs of each case; all must pass.")] = 1,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Runs at once.")] = 4,
    timeout: Annotated[int, typer.Option(metavar="SECONDS", min=1, max=86_400, help="For one run.")] = 300,
    real_writes: Annotated[bool, typer.Option("--real-writes", help="Run write handlers, in every repeat.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as one JSON object.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
) -> None:
    """Put cases to a model, and judge its calls and its answers. Reads are real; writes are faked."""
    from callwarden.cli._eval_report import json_report, junit_report, print_report
    from callwarden.evals._cases import load_cases
    from callwarden.evals._trials import Evaluation, Trial

    json_output = reserve_stdout() if as_json else None
    logging.getLogger("callwarden").setLevel(logging.ERROR)  # The runtime would warn of each fault that a case injects.
    loaded_target = load_target(target)
    loaded_cases = load_cases(cases, RuntimeView(runtime_of(loaded_target)).registry)
    agent = make_agent(loaded_target, model=model, base_url=base_url, api=api)
    deps_or_factory = load_object(deps) if deps else None
    if junit:
        if junit.exists() and junit.samefile(cases):
            raise InputError(f"--junit {junit} would overwrite the cases")
        # Emptying the file now finds a bad path before the model is paid for, and leaves no old report after a crash.
        _write_file(junit, b"")

    trials = [Trial(case=case, repeat=number) for case in loaded_cases for number in range(1, repeat + 1)]
    evaluation = Evaluation(agent=agent, deps=deps_or_factory, real_writes=real_writes, timeout=timeout)
    show_progress = _progress_bar if sys.stderr.isatty() else _progress_lines
    with show_progress(len(trials)) as on_trial_done:
        run_sync(evaluation.run(trials, concurrency, on_trial_done))

    unjudged = [trial for trial in trials if trial.status == "error"]
    if junit:
        _write_file(junit, junit_report(trials, suite=cases.stem))
    if json_output:
        print_json(json_report(trials, model=agent.model, real_writes=real_writes), file=json_output)
    elif len(unjudged) < len(trials):
        print_report(trials, real_writes=real_writes)
    if unjudged:
        raise InputError(f"{len(unjudged)} of {len(trials)} runs could not be judged. {unjudged[0].causes[0]}")
    if any(trial.status == "failed" for trial in trials):
        raise typer.Exit(1)


def _write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[], object]]:
    """For a terminal. It gives the function to call after each trial."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Evaluating", total=total)
        yield lambda: bar.advance(task)


@contextlib.contextmanager
def _progress_lines(total: int) -> Iterator[Callable[[], object]]:
    """The same for a log, where a bar cannot be redrawn: one line for each tenth of the work."""
    done = 0

    def advance() -> None:
        nonlocal done
        tenths_before = done * 10 // total
        done += 1
        tenths = done * 10 // total
        if tenths > tenths_before:
            print_note(f"[{'#' * tenths:<10}] {done}/{total}")

    yield advance
