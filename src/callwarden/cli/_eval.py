"""`callwarden eval`: puts cases to a model, and judges its calls and its answers."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from callwarden.cli._common import InputError, load_object, load_target, print_json, reserve_stdout
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent

app = typer.Typer()


@app.command()
def evaluate(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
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
    from callwarden import Agent
    from callwarden.cli import _eval_report as report
    from callwarden.evals._cases import load_cases
    from callwarden.evals._trials import Evaluation, Trial
    from callwarden.harness._input import Unusable
    from callwarden.runtime._sync import run_sync

    stdout = reserve_stdout() if as_json else None
    logging.getLogger("callwarden").setLevel(logging.ERROR)  # it would warn of each injected fault
    try:
        found = load_target(target)
        loaded = load_cases(cases, (found.runtime if isinstance(found, Agent) else found)._registry)
        agent = make_agent(found, model=model, base_url=base_url, api=api)
        evaluation = Evaluation(agent=agent, deps=deps and load_object(deps), real_writes=real_writes, timeout=timeout)
        if junit:
            if junit.exists() and junit.samefile(cases):
                raise InputError(f"--junit {junit} would overwrite the cases")
            _write(junit, b"")  # before the model is paid for, and so that no older report outlives a crash
        trials = [Trial(case=case, repeat=n + 1) for case in loaded for n in range(repeat)]
        with _progress(len(trials)) as advance:
            run_sync(evaluation.run(trials, concurrency, advance))
    except Unusable as error:
        raise InputError(str(error)) from None
    if junit:
        _write(junit, report.as_junit(trials, suite=cases.stem))
    if stdout:
        print_json(report.as_json(trials, model=agent.model, real_writes=real_writes), file=stdout)
    elif any(trial.status != "error" for trial in trials):
        report.show_table(trials, real_writes=real_writes)
    if errors := [trial for trial in trials if trial.status == "error"]:
        raise InputError(f"{len(errors)} of {len(trials)} runs could not be judged. {errors[0].causes[0]}")
    raise typer.Exit(1 if any(trial.status == "failed" for trial in trials) else 0)


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], object]]:
    """A bar on a terminal; in a log, a line for each tenth of the work."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Evaluating", total=total)
            yield lambda: bar.advance(task)
        return
    finished = iter(range(1, total + 1))

    def advance() -> None:
        done = next(finished)
        if done * 10 // total > (done - 1) * 10 // total:
            print(f"[{'#' * (done * 10 // total):<10}] {done}/{total}", file=sys.stderr, flush=True)

    yield advance
