"""The demo's scenes, and the code that plays them.

A scene's script gives the model's side alone. Every result, refusal and payment comes from the real runtime.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from callwarden import Agent, Run, Runtime
from callwarden._internals import AgentView
from callwarden.demo._shop import CUSTOMER, Shop, create_refund
from callwarden.testing import Fault, inject
from callwarden.testing._steps import Turn

_OPERATOR = "support-lead"
_LOCALE = "fr"
_REFUND = {"order_id": "ORD-1043", "amount_cents": 4990}


@dataclass(frozen=True, kw_only=True)
class Scene:
    """One customer message, and the replies that the scripted model gives to it."""

    title: str
    prompt: str
    script: Sequence[Turn]
    outage: bool = False
    """The bank pays, but its reply is lost, and it answers no lookup until the run is over."""


class Display(Protocol):
    """Where the demo shows what happens. The command line prints it."""

    def heading(self, text: str) -> None: ...

    def line(self, label: str, text: str) -> None: ...

    def results(self, run: Run[Any]) -> None:
        """Show the run's calls and results that have not been shown yet."""

    def answer(self, run: Run[Any]) -> None: ...


SCENES = [
    Scene(
        title="A question",
        prompt="Où se trouve la commande ORD-1042 ?",
        script=[
            [("lookup_order", {"order_id": "ORD-1042"})],
            "La commande ORD-1042 a été expédiée et se trouve à Lyon.",
        ],
    ),
    Scene(
        title="Bad arguments never reach the handler",
        prompt="Et la commande 1043 ?",
        script=[
            [("lookup_order", {"order_id": 1043})],
            [("lookup_order", {"order_id": "ORD-1043"})],
            "La commande ORD-1043 a été livrée à Nantes.",
        ],
    ),
    Scene(
        title="Another tenant's order stays hidden",
        prompt="Où se trouve la commande ORD-2001 ?",
        script=[[("lookup_order", {"order_id": "ORD-2001"})], "Je ne trouve pas cette commande dans votre compte."],
    ),
    Scene(
        title="A refund needs approval, and the bank's reply is lost",
        prompt="Rembourse 4990 centimes sur la commande ORD-1043, elle est arrivée cassée.",
        script=[
            [("create_refund", {**_REFUND, "reason": "cassée"})],
            [("create_refund", {**_REFUND, "reason": "arrivée cassée"})],
            "Je ne peux pas encore confirmer le remboursement : la banque n'a pas répondu.",
        ],
        outage=True,
    ),
    Scene(
        title="A declined refund is never reported as done",
        prompt="Rembourse 1500 centimes sur la commande ORD-1044.",
        script=[
            [("create_refund", {"order_id": "ORD-1044", "amount_cents": 1500, "reason": None})],
            "Terminé.",
            "Terminé, vous êtes remboursé.",
        ],
    ),
]


async def play(agent: Agent[Any], display: Display, *, scripted: bool) -> bool:
    """Play every scene, and say whether all their runs completed. `scripted` is False for a real model."""
    shop = Shop()
    runs = []
    async with agent.runtime:
        for number, scene in enumerate(SCENES, 1):
            display.heading(f"{number}. {scene.title}")
            runs.append(await _play_scene(scene, agent, shop, display, scripted=scripted))
    display.heading(f"The bank's own count: {_describe_payments(shop)}.")
    return all(run.status == "completed" for run in runs)


async def _play_scene(scene: Scene, agent: Agent[Any], shop: Shop, display: Display, *, scripted: bool) -> Run[Any]:
    if scene.outage:
        faulty_runtime = inject(agent.runtime, {create_refund: Fault.lose_reply(times=1)})
        agent = AgentView(agent).copy_with(runtime=faulty_runtime)
        shop.bank.answers_lookups = False
        display.line("fault", "Injected: the bank will pay, lose its reply, and answer no lookup for a while.")

    display.line("customer", scene.prompt)
    run = await agent.run(scene.prompt, caller=CUSTOMER, deps=shop, locale=_LOCALE)
    display.results(run)
    while run.pending:
        for operation in run.pending:
            await agent.runtime.approve(operation.id, tenant=CUSTOMER.tenant, by=_OPERATOR)
            display.line("approval", f'{_OPERATOR} approves "{operation.preview}", and the run resumes.')
        run = await agent.resume(run.id, caller=CUSTOMER, deps=shop)
        display.results(run)

    if scripted and run.revision:
        # A run does not hold the answers that the agent kept from the user, but the script does.
        for turn in scene.script:
            if isinstance(turn, str) and turn != run.text:
                display.line("withheld", turn)
    display.answer(run)

    shop.bank.answers_lookups = True
    await _reconcile_unknown(agent.runtime, shop, display)
    return run


async def _reconcile_unknown(runtime: Runtime, shop: Shop, display: Display) -> None:
    for before in await runtime.operations(tenant=CUSTOMER.tenant, state="unknown"):
        after = await runtime.reconcile(before.id, tenant=CUSTOMER.tenant, deps=shop)
        change = f"{before.state} -> {after.state}"
        display.line("reconcile", f"The bank is back, and is asked about the operation: {change}.")
        receipt = await runtime.receipt(after.id, tenant=CUSTOMER.tenant, locale=_LOCALE)
        display.line("receipt", receipt.text)
        display.line("bank", _describe_payments(shop))


def _describe_payments(shop: Shop) -> str:
    paid = [f"{refund.amount_cents / 100:.2f} EUR on {refund.order_id}" for _, refund in shop.bank.payments]
    if not paid:
        return "0 payments"
    noun = "payment" if len(paid) == 1 else "payments"
    return f"{len(paid)} {noun} ({', '.join(paid)})"
