"""`Runtime`: a fixed set of tools, and the one guarded way to call them.

The class checks its arguments, and hands each turn to `_pipeline.py`. The methods for operators, such as `approve` and
`prune`, come from its base classes.
"""

import asyncio
import copy
import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Self

from callwarden.ledger._digests import digest
from callwarden.ledger._operation import caller_of
from callwarden.ledger.sql._address import parse
from callwarden.ledger.sql._ledger import POOL_SIZE, Ledger
from callwarden.runtime._decisions import OperatorDecisions
from callwarden.runtime._deletion import Deletion
from callwarden.runtime._events import Event, Reporter
from callwarden.runtime._journal import Journal, RunDriver, open_journal
from callwarden.runtime._pipeline import Pipeline
from callwarden.runtime._semaphore import Semaphore
from callwarden.runtime._services import Services
from callwarden.runtime._side_by_side import shared_turn_id
from callwarden.runtime._sync import blocking
from callwarden.runtime._turn import Turn, refused_by_ending
from callwarden.runtime.receipts._receipt import Receipt
from callwarden.runtime.receipts._words import ReceiptWords, Words
from callwarden.runtime.receipts._writer import ReceiptWriter
from callwarden.runtime.writes._history import History
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.tools._calls import Api, Call, Result
from callwarden.tools._context import NOBODY, Caller
from callwarden.tools._effects import Callback, Write, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._options import callback
from callwarden.tools._receipt_options import DEFAULT_LOCALE, normalize_locale
from callwarden.tools._registry import Registry
from callwarden.tools._tool import Tool
from callwarden.wire._apis import translator_for
from callwarden.wire._endings import Ending
from callwarden.wire._history import read_history
from callwarden.wire._reply import read_reply
from callwarden.wire._translator import Translator

CLOSING_WAIT = 5  # Seconds for which `aclose` waits for writes that outlived their calls.


class Runtime(OperatorDecisions, Deletion):
    """Validates, authorizes, runs and records a model's calls. One serves any number of tasks and threads.

    Args:
        tools: All that a model can ever reach through it.
        ledger: A file path (SQLite), a `postgresql://` URL or ":memory:". Needed once a tool writes. It is opened
            on first use, or by `async with`, which then raises `LedgerError` if it cannot be used.
        authorize: `(ctx, args)`; must return True before every attempt and every replay.
        lease: Seconds after which a worker that has gone silent counts as dead.
        approval_ttl: Seconds for which a request for approval stands, and then an approval.
        on_event: Gets one `Event` for each call. It runs on the event loop, so keep it quick or make it async.
        max_concurrency: Handlers at work at once. A further call waits for its `timeout`, then is `BUSY`.
        pool_size: The most connections to PostgreSQL for transactions, 8 by default. One more renews the leases.
        receipt_words: More sentences for receipts, by language: a new language, other wording, or the reasons to show
            for your own error codes, as in `{"fr": {"reasons": {"CARD_EXPIRED": "La carte a expiré."}}}`.
        log_exceptions: Also log the text and traceback of the application's exceptions, which may hold secrets.

    Raises:
        DefinitionError: An argument cannot be used, two tools share a name, or a write has no ledger.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        ledger: str | os.PathLike[str] | None = None,
        authorize: Callback | None = None,
        lease: float = 30,
        approval_ttl: float = 86_400,
        on_event: Callable[[Event], object] | None = None,
        max_concurrency: int = 1024,
        pool_size: int = POOL_SIZE,
        receipt_words: ReceiptWords | None = None,
        log_exceptions: bool = False,
    ) -> None:
        registry = Registry(tools)
        check_seconds("lease", lease)
        check_seconds("approval_ttl", approval_ttl)
        check_count("max_concurrency", max_concurrency)
        check_count("pool_size", pool_size)
        if not (on_event is None or callable(on_event)):
            raise DefinitionError(f"on_event is {on_event!r}; give a function of one event.")
        if ledger is None and registry.has_writes:
            name = next(tool.name for tool in registry if isinstance(tool.effect, Write))
            raise DefinitionError(f'Tool {name}: a write needs a ledger; add ledger="callwarden.db" to the Runtime.')
        self._settings: dict[str, Any] = {
            "authorize": authorize,
            "lease": lease,
            "approval_ttl": approval_ttl,
            "on_event": on_event,
            "max_concurrency": max_concurrency,
            "pool_size": pool_size,
            "receipt_words": receipt_words,
            "log_exceptions": log_exceptions,
        }
        self._services = Services(
            registry=registry,
            ledger=_as_ledger(ledger, lease=lease, pool_size=pool_size),
            authorize=None if authorize is None else callback("authorize", authorize),
            approval_ttl=approval_ttl,
            reporter=Reporter(on_event, log_exceptions=log_exceptions),
            receipt_words=Words(receipt_words),
            slots=Semaphore(max_concurrency),
            jitter=random.random,
        )

    @property
    def tools(self) -> tuple[Tool, ...]:
        """Its tools, in the order in which they were given."""
        return tuple(self._registry)

    @property
    def versions(self) -> Mapping[str, int]:
        """Each tool's version. Keep it with a turn that may be executed after a deploy, and pass it to `execute`."""
        return dict(self._registry.versions)

    def definitions(self, api: Api) -> list[dict[str, Any]]:
        """The `tools` of a request, for "responses", "chat", "anthropic" or "gemini".

        Raises:
            ValueError: `api` is not known.
        """
        return copy.deepcopy(translator_for(api).tool_definitions(self.tools))

    async def execute(
        self,
        calls: Any,
        *,
        caller: Caller | None = None,
        deps: Any = None,
        run_id: str | None = None,
        conversation_id: str | None = None,
        history: Sequence[Any] | str | None = None,
        allowed: Iterable[Tool | str] | None = None,
        versions: Mapping[str, int] | None = None,
    ) -> list[Result]:
        """Answer the calls of one turn, in their order. Executing a turn again repeats none of its writes.

        Args:
            calls: An SDK reply of any API, its dict, or a list of `Call`.
            run_id: The same for all turns and retries of one user message. Needed, like `caller`, once a tool writes.
            conversation_id: The same for all the messages of one conversation.
            history: The messages or input items that were sent to the model for this reply. A write runs only if
                its turn had seen how every related write ended, and this shows what it had seen. Without it, a turn
                is taken to have seen all results that were returned to its run or conversation before it arrived.
                It is ignored if the server keeps the history, as with `previous_response_id`.
            allowed: The only tools that may run.
            versions: The versions that the model was shown.

        Raises:
            TypeError: An argument is missing or has the wrong shape. Nothing was run.
            LedgerError: The ledger could not say whether this turn ran before. Nothing was run; execute it again.
        """
        who = self._require(caller)
        if run_id is None and self._registry.has_writes:
            raise TypeError("This runtime has a write tool, so execute needs run_id=: one id for each user message.")
        check_ids(run_id=run_id, conversation_id=conversation_id)
        reply = _read(calls)
        past_results = None if history is None else read_history(history, reply.translator)
        has_history = past_results is not None and not reply.history_on_server
        proposed = reply.calls
        turn = Turn(
            calls=proposed,
            caller=who,
            # Some servers give every reply one id, and some models reuse call ids: only both together name a turn.
            key=digest(*(call.id for call in proposed)) if self._ledger else "",
            reply=digest(reply.id) if self._ledger and reply.id else "",
            deps=deps,
            run_id=run_id,
            conversation_id=conversation_id,
            knowledge=History(past_results or ()) if has_history else None,
            allowed=None if allowed is None else self._registry.names(allowed),
            versions=versions,
            refused=refused_by_ending(reply.ending, proposed, self._registry),
        )
        if has_history or not isinstance(calls, list | tuple) or self._ledger is None:
            results = await self._execute(turn)
        else:
            with shared_turn_id((self._ledger.identity, who.tenant, who.user, run_id)) as turn.group:
                results = await self._execute(turn)
        turn.take_log()
        return results

    execute_sync = blocking(execute)

    async def receipt(self, id: str, *, tenant: str, locale: str = DEFAULT_LOCALE, deps: Any = None) -> Receipt:
        """What the customer can be told about an operation, as it stands now.

        Args:
            locale: A language tag. "fr-CA" falls back to "fr", and then to English.
            deps: For the tool's `receipt`, if that is a callback.

        Raises:
            LookupError: This tenant has no such operation.
            ValueError: `locale` is not a language tag.
        """
        locale = normalize_locale(locale)
        operation = await self._get(id, tenant)
        writer = ReceiptWriter(services=self._services, caller=caller_of(operation), locale=locale, deps=deps)
        return await writer.of_operation(operation)

    async def receipts(
        self,
        *,
        caller: Caller,
        run_id: str,
        results: Iterable[Result] = (),
        locale: str = DEFAULT_LOCALE,
        deps: Any = None,
    ) -> list[Receipt]:
        """A receipt for each write of a run of your own loop or of a framework, as it stands now.

        Args:
            results: The run's results, if you have them. A call that was refused before it had an operation, or that
                was answered by an operation of another run, gets a receipt only if it is among them.
            locale: As for `receipt`.
            deps: As for `receipt`.

        Raises:
            ValueError: `locale` is not a language tag.
        """
        check_ids(run_id=run_id)
        who = self._require(caller)
        writer = ReceiptWriter(
            services=self._services, caller=who, locale=normalize_locale(locale), deps=deps, run_id=run_id
        )
        made = await self._required_ledger.read(lambda tx: tx.operations.of_run(who.tenant, who.user, run_id))
        return await writer.of_results(results, more=made)

    receipt_sync = blocking(receipt)
    receipts_sync = blocking(receipts)

    async def aclose(self) -> None:
        """Give late writes up to 5 seconds to be recorded, and close the ledger's connections."""
        ledger = self._ledger
        if ledger is None:
            return
        now = asyncio.get_running_loop().time
        deadline = now() + CLOSING_WAIT
        while ledger.busy and now() < deadline:
            await asyncio.sleep(0.02)
        await ledger.close()

    def close(self) -> None:
        """`aclose`, for code that is not async."""
        blocking(Runtime.aclose)(self)

    async def _open(self) -> None:
        if self._ledger is None:
            return
        if self._registry.has_writes:
            await self._ledger.write(lambda tx: tx.check_writable())
        else:
            await self._ledger.read(lambda tx: None)

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        blocking(Runtime._open)(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _registry(self) -> Registry:
        return self._services.registry

    @property
    def _ledger(self) -> Ledger | None:
        return self._services.ledger

    def _replace(self, **changes: Any) -> "Runtime":
        """A runtime like this one. Unless `ledger` is given, the two share theirs."""
        return Runtime(**{"tools": self.tools, "ledger": self._ledger, **self._settings, **changes})

    def _require(self, caller: Caller | None) -> Caller:
        """The caller to act for. A runtime that only reads may be used without one."""
        if not isinstance(caller, Caller | None):
            raise TypeError(f"caller is a {type(caller).__name__}; give a Caller(tenant=..., user=...).")
        if not caller and self._registry.has_writes:
            raise TypeError("This runtime has a write tool, so every run needs caller=Caller(tenant=..., user=...).")
        return caller or NOBODY

    async def _execute(self, turn: Turn) -> list[Result]:
        return await Pipeline(self._services, turn).run()

    def _log_of(self, turn: Turn) -> TurnLog:
        """For the agent, which records a turn and its reports in the transactions of its own journal."""
        turn.log = turn.log or TurnLog(self._required_ledger, turn)
        return turn.log

    def _journal(
        self,
        caller: Caller,
        run_id: str,
        conversation_id: str | None = None,
        create: bool = True,
        first: dict[str, Any] | None = None,
        driver: RunDriver | None = None,
    ) -> AbstractAsyncContextManager[Journal]:
        return open_journal(
            self._required_ledger,
            caller,
            run_id,
            conversation_id,
            create=create,
            first=first,
            driver=driver or RunDriver(),
        )


def _as_ledger(given: Any, *, lease: float, pool_size: int) -> Ledger | None:
    """Users give a location. A copy of a runtime, or a command that must create no file, gives a `Ledger` itself."""
    if given is None or isinstance(given, Ledger):
        return given
    return Ledger(parse(given), lease=lease, pool_size=pool_size)


def check_ids(**ids: object) -> None:
    """Raise TypeError for an id that is not text or is empty. An empty one would join unrelated requests."""
    for name, value in ids.items():
        if value is not None and not (isinstance(value, str) and value):
            raise TypeError(f"{name} is {value!r}; give text that is not empty, such as str(id).")


class _Proposed(NamedTuple):
    """The calls that `execute` was given, and what their reply says about them."""

    calls: Sequence[Call]
    id: str | None = None
    ending: Ending = "stop"
    history_on_server: bool = False
    translator: Translator | None = None


def _read(calls: Any) -> _Proposed:
    if not isinstance(calls, list | tuple):
        reply = read_reply(calls)
        return _Proposed(reply.calls, reply.id, reply.ending, reply.history_on_server, reply.translator)
    for call in calls:
        if not (isinstance(call, Call) and isinstance(call.id, str) and isinstance(call.name, str)):
            raise TypeError("Give execute a model's whole reply, or a list of Call whose ids and names are text.")
    return _Proposed(calls)
