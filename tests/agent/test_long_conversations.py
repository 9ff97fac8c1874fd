"""A conversation goes on when it outgrows the context window, or when the server refuses a part of it."""

import json
import pickle
from itertools import pairwise

import pytest
from support.agent_tools import ANA, LOOKUP, codes, finish, get_order, history, outputs, refunder, text_of

from callwarden import DefinitionError, LedgerError, ModelError, Read, Runtime, Write, tool
from callwarden.ledger.sql._run_store import RunStore
from callwarden.testing import ScriptedModel, Step

CHAT = {"caller": ANA, "conversation_id": "c"}
PAGE = "word " * 300
URL = "https://shop.test/photo.png"


@tool(Read())
def read_page(number: int, copies: int = 1) -> str:
    """Read one page of the manual."""
    return PAGE * copies


def read(number, **more):
    return [("read_page", {"number": number, **more})]


def refund(order_id):
    return [("create_refund", {"order_id": order_id, "cents": 900})]


def photo(api):
    if api == "gemini":
        return [{"role": "user", "parts": [{"text": "It is cracked."}, {"fileData": {"fileUri": URL}}]}]
    if api == "anthropic":
        parts = [{"type": "text", "text": "It is cracked."}, {"type": "image", "source": {"type": "url", "url": URL}}]
    elif api == "chat":
        parts = [{"type": "text", "text": "It is cracked."}, {"type": "image_url", "image_url": {"url": URL}}]
    else:
        parts = [{"type": "input_text", "text": "It is cracked."}, {"type": "input_image", "image_url": URL}]
    return [{"role": "user", "content": parts}]


class Server:
    """A scripted model behind a server that answers 400 with the code that `refuses` gives for a history's JSON."""

    def __init__(self, api, runtime, refuses=lambda text: None, **options):
        self.api, self.runtime, self.refuses, self.options = api, runtime, refuses, options
        self.accepted, self.refusals, self.turns = [], 0, []
        self.model = ScriptedModel(always=self._answer)

    def __enter__(self):
        self.agent = self.model.__enter__().agent(self.runtime, api=self.api, **self.options)
        return self

    def __exit__(self, *error):
        self.model.__exit__(*error)

    def _answer(self, request):
        items = history(request)
        roles = " ".join(item.get("role", "-") for item in items)
        out_of_order = self.api == "chat" and ("tool user" in roles or "user user" in roles)
        code = "bad_order" if out_of_order else self.refuses(json.dumps(items))
        if code:
            self.refusals += 1
            return Step.error(400, code=code)
        self.accepted.append(items)
        return self.turns.pop(0)

    async def say(self, prompt, *turns, **options):
        self.turns = list(turns or ["Noted."])
        return await self.agent.run(prompt, **CHAT, **options)

    async def read_pages(self, count):
        return [await self.say(f"Read page {number}.", read(number), "Words.") for number in range(count)]

    @property
    def sent(self):
        return json.dumps(self.accepted[-1])


def window(size):
    return lambda text: len(text) > size and "context_length_exceeded"


def line_about(order_id, items):
    [line] = [line for item in items for line in text_of(item).splitlines() if f'"{order_id}"' in line]
    return line


@pytest.mark.parametrize("budget", [None, 3500])
async def test_old_turns_are_left_out_and_the_start_seldom_moves(api, ledger, budget):
    with Server(api, Runtime([read_page], ledger=ledger), window(12_000), max_history_tokens=budget) as server:
        runs = await server.read_pages(20)
    assert {run.status for run in runs} == {"completed"} and "Read page 19." in server.sent
    assert (runs[0].left_out, runs[-1].left_out) == ([], ["old_turns"])
    moves = sum(after[: len(before)] != before for before, after in pairwise(server.accepted))
    assert 1 <= moves <= 7 and server.refusals == (0 if budget else moves)
    for count, run in enumerate(runs, start=1):
        assert len(outputs(run.history)) == count and "left out" not in json.dumps(run.history)
        assert text_of(run.history[0]) == "Read page 0."


async def test_one_long_run_keeps_its_prompt_without_a_ledger(api):
    with Server(api, Runtime([read_page]), window(6000)) as server:
        server.turns = [*map(read, range(9)), read(9, copies=10), "Words."]
        run = await server.agent.run("Read it all.")
    assert (run.text, len(outputs(run.history))) == ("Words.", 10)
    assert all(text_of(items[0]) == "Read it all." for items in server.accepted)
    assert "ask for less" in server.sent


async def test_a_server_that_keeps_the_history_is_sent_the_shorter_one():
    too_long = Step.error(400, code="context_length_exceeded")
    with ScriptedModel(read(1), read(2), too_long, read(3), "Words.") as model:
        run = await model.agent(Runtime([read_page]), previous_response_id=True).run("Read.")
    assert run.text == "Words." and [len(outputs(history(each))) for each in model.requests] == [0, 1, 1, 1, 1]
    assert ["previous_response_id" in each for each in model.requests] == [False, True, True, False, True]


async def test_every_write_that_is_left_out_reaches_the_model_as_it_stands_now(api, ledger):
    async def lose_reply():
        if paid[-1][0] == "O-LOST":
            raise ConnectionError

    paid = []
    tools = [read_page, refunder(paid, fault=lose_reply, approval=lambda ctx, args: args["order_id"] == "O-WAIT")]
    runtime = Runtime(tools, ledger=ledger)
    with Server(api, runtime, max_history_tokens=2000) as server:
        await server.say("One.", refund("O-1"), "Hm.")
        await server.say("Two.", refund("O-BAD"), "Hm.")
        paused = await server.say("Three.", refund("O-WAIT"))
        lost = await server.say("Four.", refund("O-LOST"), "Hm.")
        before = (await server.read_pages(8))[-1]
        states = {"O-1": "succeeded", "O-BAD": "failed", "O-WAIT": "awaiting_approval", "O-LOST": "unknown"}
        assert "Four." not in server.sent
        assert all(f": {state}" in line_about(order, server.accepted[-1]) for order, state in states.items())

        # The answer check still knows of the writes that are open.
        checked = await server.say("Well?", "The refund of O-LOST went through.", "I do not know yet.")
        assert checked.revision == "corrected"

        await runtime.resolve(lost.results[0].operation_id, tenant="acme", by="lead", happened=True)
        await runtime.approve(paused.pending[0].id, tenant="acme", by="lead")
        server.turns = ["Hm."]
        assert (await server.agent.resume(paused.id, caller=ANA)).status == "completed"
        after = await server.say("And now?")
    assert all(": succeeded" in line_about(order, server.accepted[-1]) for order in ("O-1", "O-WAIT", "O-LOST"))
    assert [output["ok"] for output in outputs(before.history)[:4]] == [True, False, False, False]
    assert [output["ok"] for output in outputs(after.history)[:4]] == [True, False, True, True]


async def test_a_write_that_is_left_out_keeps_what_its_approver_changed(sqlite):
    @tool(Write(), approval=True, editable=["cents"])
    def create_refund(order_id: str, cents: int) -> str:
        """Refund an order."""
        return PAGE  # A note has no room for the end of this result.

    runtime = Runtime([create_refund, read_page], ledger=sqlite)
    with Server("chat", runtime, max_history_tokens=1500) as server:
        run = await server.say("Refund O-1.", refund("O-1"), "Noted.")
        await runtime.approve(run.pending[0].id, tenant="acme", by="lead", arguments={"cents": 217})
        await server.agent.resume(run.id, caller=ANA)
        await server.read_pages(4)
    note = line_about("O-1", server.accepted[-1])
    assert '"cents": 900}, changed by its approver to {"cents": 217}: succeeded' in note


async def test_a_write_counts_as_seen_only_while_the_model_is_told_of_it(api, sqlite):
    @tool(Write(), resource="order:{order_id}")
    def credit(order_id: str, note: str) -> None:
        """Give a store credit."""

    def credits(numbers, note):
        return [("credit", {"order_id": f"O-{number}", "note": note}) for number in numbers]

    with Server(api, Runtime([credit, read_page], ledger=sqlite), max_history_tokens=2000) as server:
        await server.say("Credit them all.", credits(range(60), "x" * 200), "Hm.")
        await server.read_pages(3)
        listed = await server.say("One more.", credits([0], "again"), "Hm.")
        assert codes(listed) == [None] and "O-1\\" in server.sent

        server.refuses = window(8000)
        counted = await server.say("Another.", credits([1], "again"), credits([1], "again"), "Hm.")
    assert codes(counted) == ["CONFLICT", None] and "earlier calls of credit: succeeded" in server.sent


async def test_with_a_budget_a_late_run_reads_no_more_than_an_early_one(ledger, monkeypatch):
    loaded = []

    def take(self, *args, take=RunStore.take, **options):
        stored = take(self, *args, **options)
        loaded.append(len(stored.earlier))
        return stored

    monkeypatch.setattr(RunStore, "take", take)
    with Server("chat", Runtime([read_page], ledger=ledger), max_history_tokens=3000) as server:
        with monkeypatch.context() as patch:
            patch.delattr(RunStore, "all_earlier")
            runs = await server.read_pages(40)
        again = await server.agent.resume(runs[10].id, caller=ANA)
    assert max(loaded[20:40]) <= max(loaded[:20]) < 10
    assert again.history == runs[10].history
    await server.runtime.aclose()
    assert len(outputs(pickle.loads(pickle.dumps(runs[-1])).history)) == 40


async def test_a_history_whose_start_has_left_the_ledger_is_not_passed_off_as_whole():
    with Server("chat", Runtime([read_page], ledger=":memory:"), max_history_tokens=1500) as server:
        runs = await server.read_pages(8)
    await server.runtime.erase(tenant="acme", user="ana")
    with pytest.raises(LedgerError):
        outputs(runs[-1].history)


@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_summarize_gets_each_item_once_and_its_text_is_sent(api, sqlite, kind):
    def count_pages(items, previous):
        count = len(outputs(items))
        items[0].clear()
        return f"{int((previous or '0').split()[0]) + count} pages were read."

    async def count_later(items, previous):
        return count_pages(items, previous)

    summarize = count_pages if kind == "sync" else count_later
    with Server(api, Runtime([read_page], ledger=sqlite), max_history_tokens=2500, summarize=summarize) as server:
        runs = await server.read_pages(12)
    assert f"{12 - len(outputs(server.accepted[-1]))} pages were read." in server.sent
    assert all(all(run.history) for run in runs)


@pytest.mark.parametrize("summarize", [lambda items, previous: 1 / 0, lambda items, previous: None])
async def test_a_summarize_that_fails_is_logged_and_the_conversation_goes_on(sqlite, caplog, summarize):
    with Server("chat", Runtime([read_page], ledger=sqlite), max_history_tokens=1000, summarize=summarize) as server:
        runs = await server.read_pages(3)
    assert runs[-1].status == "completed" and "summarize raised" in caplog.text


@pytest.mark.parametrize("option", [{"max_history_tokens": 0}, {"max_history_tokens": "9"}, {"summarize": "briefly"}])
def test_an_option_that_cannot_be_used_is_named(option):
    with ScriptedModel() as model, pytest.raises(DefinitionError, match=next(iter(option))):
        model.agent(Runtime([]), **option)


@pytest.mark.parametrize("budget", [None, 1000])
async def test_a_prompt_that_is_too_long_by_itself_says_so_and_costs_the_conversation_nothing(api, ledger, budget):
    with Server(api, Runtime([], ledger=ledger), window(4000), max_history_tokens=budget) as server:
        await server.say("My order is O-7.")
        with pytest.raises(ModelError, match="prompt is too long for the model by itself") as caught:
            await server.say(PAGE * 10)
        refusals = server.refusals
        run = await server.say("Never mind.")
    assert (caught.value.code, caught.value.run.left_out) == ("context_length_exceeded", ["refused_prompt"])
    assert (run.text, run.left_out, server.refusals) == ("Noted.", ["refused_prompt"], refusals)
    assert "O-7" in server.sent and PAGE * 10 in json.dumps(run.history)


@pytest.mark.parametrize(("code", "refusals"), [("invalid_image", 1), ("content_filter", 1), ("unheard_of", 2)])
async def test_a_refused_prompt_is_left_out_of_later_requests(api, sqlite, code, refusals):
    with Server(api, Runtime([], ledger=sqlite), lambda text: URL in text and code) as server:
        await server.say("My order is O-7.")
        with pytest.raises(ModelError):
            await server.say(photo(api))
        await server.say("Forget it.")
        run = await server.say("Well?")
    assert (run.text, run.left_out, server.refusals) == ("Noted.", ["refused_prompt"], refusals)
    assert "O-7" in server.sent and URL in json.dumps(run.history)


async def test_a_refused_prompt_is_sent_again_by_a_resume_and_kept_once_it_is_accepted(api, sqlite):
    with Server(api, Runtime([], ledger=sqlite), lambda text: "failed_to_download_image") as server:
        with pytest.raises(ModelError) as caught:
            await server.say(photo(api))
        server.refuses = lambda text: None
        await server.agent.resume(caught.value.run.id, caller=ANA)
        run = await server.say("Well?")
    assert run.left_out == [] and URL in server.sent


async def test_an_image_that_has_expired_is_left_out_and_its_text_is_kept(api, sqlite):
    with Server(api, Runtime([], ledger=sqlite)) as server:
        await server.say(photo(api))
        server.refuses = lambda text: URL in text and "invalid_image_url"
        run = await server.say("Well?")
    assert run.left_out == ["attachments"] and "It is cracked." in server.sent


async def test_a_result_that_the_server_refuses_is_left_out_and_its_write_is_still_told(api, sqlite):
    runtime = Runtime([read_page, refunder([])], ledger=sqlite)
    with Server(api, runtime, lambda text: "word word" in text and "content_filter") as server:
        with pytest.raises(ModelError):
            await server.say("Refund it.", refund("O-1") + read(1))
        run = await server.say("Well?")
    assert run.left_out == ["refused_turn"] and ": succeeded" in line_about("O-1", server.accepted[-1])


async def test_reasoning_that_the_server_can_no_longer_read_is_left_out(api, sqlite):
    function = {"name": "get_order", "arguments": '{"order_id": "O-1"}'}
    message = {"reasoning_details": [{"data": "sealed"}], "tool_calls": [{"id": "a", "function": function}]}
    output = [
        {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed"},
        {"type": "function_call", "id": "fc_1", "call_id": "a", **function},
    ]
    blocks = [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "a", "name": "get_order", "input": {"order_id": "O-1"}},
    ]
    part = {"functionCall": {"name": "get_order", "args": {"order_id": "O-1"}}, "thoughtSignature": "sealed"}
    reply = {
        "chat": {"choices": [{"message": message}]},
        "responses": {"output": output},
        "anthropic": {"content": blocks, "stop_reason": "tool_use"},
        "gemini": {"candidates": [{"content": {"parts": [part]}}]},
    }[api]
    with Server(api, Runtime([get_order], ledger=sqlite)) as server:
        await server.say("Where is it?", Step.raw(reply), "Shipped.")
        server.refuses = lambda text: ("sealed" in text or "fc_1" in text) and "invalid_encrypted_content"
        await server.say("Sure?")
        run = await server.say("Really?")
    assert (run.left_out, server.refusals, len(outputs(server.accepted[-1]))) == (["reasoning"], 1, 1)
    assert "sealed" in json.dumps(run.history)


async def test_a_refusal_that_the_history_did_not_cause_leaves_nothing_out(api, sqlite):
    with Server(api, Runtime([], ledger=sqlite)) as server:
        await server.say("One.")
        server.refuses = lambda text: "unsupported_value"
        with pytest.raises(ModelError):
            await server.say("Two.")
        server.refuses = lambda text: None
        run = await server.say("Three.")
    assert (run.left_out, server.refusals) == ([], 1) and "Two." in server.sent


async def test_a_user_message_never_directly_follows_a_result_on_chat(sqlite):
    with Server("chat", Runtime([get_order], ledger=sqlite), max_turns=1) as server:
        stopped = await server.say("Where is it?", LOOKUP)
        await server.say("Well?")
        server.turns = ["Shipped."]
        await server.agent.run([*stopped.history, {"role": "user", "content": "Well?"}])
    assert (server.refusals, len(server.accepted)) == (0, 3)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_model_that_repeats_one_failing_call_is_stopped_and_the_user_is_told(api, stream):
    runtime = Runtime([get_order, refunder([])], ledger=":memory:")
    with ScriptedModel(*[refund("O-BAD"), LOOKUP] * 10) as model:
        shown, run = await finish(model.agent(runtime, api=api), "Refund it.", stream=stream, caller=ANA)
    assert (run.status, run.reason, len(model.requests)) == ("incomplete", "repeated_failure", 11)
    assert shown == run.text == "The operation: did not go through."


async def test_a_failing_call_beside_real_progress_does_not_stop_the_run(api):
    turns = [refund("O-BAD") + read(number) for number in range(8)]
    with ScriptedModel(*turns, "The bank declined.") as model:
        run = await model.agent(Runtime([read_page, refunder([])], ledger=":memory:"), api=api).run("?", caller=ANA)
    assert run.status == "completed"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("turns", "status", "text"),
    [
        ([refund("O-1"), ""], "completed", "(O-1): done."),
        ([refund("O-BAD"), " "], "incomplete", "did not go through."),
        ([refund("O-1"), Step.cut("")], "incomplete", "(O-1): done."),
        ([""], "incomplete", "No action was carried out."),
    ],
)
async def test_no_run_ends_with_nothing_to_show(api, stream, turns, status, text):
    with ScriptedModel(*turns) as model:
        agent = model.agent(Runtime([refunder([])], ledger=":memory:"), api=api)
        shown, run = await finish(agent, "Refund it, please.", stream=stream, caller=ANA)
    assert run.status == status and run.text.endswith(text) and shown.strip() == run.text
    assert (await agent.resume(run.id, caller=ANA)).text == run.text
