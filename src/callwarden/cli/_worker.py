"""`callwarden worker`: resumes runs, settles operations and delivers notices, until it is told to stop."""

import signal
from typing import Annotated

import typer

from callwarden import Agent, Runtime, Worker
from callwarden._internals import RuntimeView
from callwarden.cli._errors import InputError
from callwarden.cli._output import print_note
from callwarden.cli._target_options import TargetArgument
from callwarden.cli._targets import load_deps_per_caller, load_object, load_or_call

app = typer.Typer()


@app.command()
def worker(
    target: TargetArgument,
    deps: Annotated[
        str | None, typer.Option(metavar="TARGET", help="ctx.deps, what makes it, or a function of the caller.")
    ] = None,
    refresh: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A function from the stored caller to the present one.")
    ] = None,
    on_notice: Annotated[str | None, typer.Option(metavar="TARGET", help="A function of one notice.")] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post notices here, signed with $CALLWARDEN_WEBHOOK_SECRET.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Do what is due now, and exit.")] = False,
) -> None:
    """Resume runs, settle unknown and accepted operations, and deliver notices. SIGTERM stops it cleanly."""
    found = load_or_call(target)
    if isinstance(found, Worker):
        if any(option is not None for option in (deps, refresh, on_notice, webhook)):
            raise InputError(f"{target} is a Worker, which has its own settings; give it no option but --once")
    elif isinstance(found, Agent | Runtime):
        found = Worker(
            found,
            deps=load_deps_per_caller(deps),
            refresh=None if refresh is None else load_object(refresh),
            on_notice=None if on_notice is None else load_object(on_notice),
            webhook=webhook,
        )
    else:
        raise InputError(f"{target} is a {type(found).__name__}; name an Agent, a Runtime or a Worker")
    _work(found, once=once)


def _work(worker: Worker, *, once: bool) -> None:
    address = RuntimeView(worker.runtime).ledger_address
    if address is None or address.kind == "memory":
        raise InputError("the target's ledger is in memory, where no other process can leave work; give it a file")

    def stop(signal_number: int, _: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)  # The same signal again ends the process at once.
        worker.stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    with worker.runtime:
        if once:
            worker.run_once_sync()
        else:
            print_note(f"Working on {address.name}. Stop with Ctrl-C or SIGTERM.")
            worker.run_sync()
