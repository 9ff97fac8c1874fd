"""The demo's scenes. The script gives the model's side alone; the rest is the real runtime's doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from callwarden import Agent, Run, Runtime
from callwarden.cli._common import say
from callwarden.cli._shop import CUSTOMER, Shop, create_refund
from callwarden.cli._trace import Trace, show
from callwarden.testing import Fault, inject
from callwarden.testing._steps import Turn

_OPERATOR = "support-lead"
_REFUND = {"order_id": "ORD-1043", "amount_cents": 4990}


@dataclass(frozen=True, kw_only=True)
class Scene:
    title: str
    prompt: str
    script: Sequence[Turn]
    outage: bool = False
    """The bank pays, but its reply is lost, and it answers no lookup until the run is over."""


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


async def play(agent: Agent[Any], *, scripted: bool) -> bool:
    """Plays every scene, and says whether each run completed."""
    shop, runs = Shop(), []
    async with agent.runtime:
        for number, scene in enumerate(SCENES, 1):
            say(f"\n{number}. {scene.title}")
            runs.append(await _play(scene, agent, shop, scripted=scripted))
    say(f"\nThe bank's own count: {_payments(shop)}.")
    return all(run.status == "completed" for run in runs)


async def _play(scene: Scene, agent: Agent[Any], shop: Shop, *, scripted: bool) -> Run[Any]:
    if scene.outage:
        agent = agent._replace(runtime=inject(agent.runtime, {create_refund: Fault.lose_reply(times=1)}))
        show("fault", "Injected: the bank will pay, lose its reply, and answer no lookup for a while.")
    shop.bank.answers_lookups = not scene.outage
    show("customer", scene.prompt)
    trace = Trace()
    run = await agent.run(scene.prompt, caller=CUSTOMER, deps=shop)
    trace.results(run)
    while run.pending:
        for operation in run.pending:
            await agent.runtime.approve(operation.id, tenant=CUSTOMER.tenant, by=_OPERATOR)
            show("approval", f'{_OPERATOR} approves "{operation.preview}", and the run resumes.')
        run = await agent.resume(run.id, caller=CUSTOMER, deps=shop)
        trace.results(run)
    for turn in scene.script if scripted and run.revision else ():
        if isinstance(turn, str) and turn != run.text:
            show("withheld", turn)
    trace.answer(run)
    shop.bank.answers_lookups = True
    await _reconcile(agent.runtime, shop)
    return run


async def _reconcile(runtime: Runtime, shop: Shop) -> None:
    for before in await runtime.operations(tenant=CUSTOMER.tenant, state="unknown"):
        after = await runtime.reconcile(before.id, tenant=CUSTOMER.tenant, deps=shop)
        show("reconcile", f"The bank is back, and is asked about the operation: {before.state} -> {after.state}.")
        show("bank", _payments(shop))


def _payments(shop: Shop) -> str:
    paid = [f"{refund.amount_cents / 100:.2f} EUR on {refund.order_id}" for _, refund in shop.bank.payments]
    return f"{len(paid)} payment{'' if len(paid) == 1 else 's'}" + (f" ({', '.join(paid)})" if paid else "")
