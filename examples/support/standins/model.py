"""The scripted model's script. It understands nothing: it looks for an order id, a word for "refund" and an amount.

Each reply follows from its request alone, so any process of the service can go on with a run that another began.
"""

import json
import re
from decimal import Decimal

ANSWERS = {
    "help": (
        "I am a scripted model. Try: Refund order ORD-1042.",
        "Je suis un modèle scripté. Essayez : Rembourse la commande ORD-1042.",
    ),
    "not_found": ("I could not find this order.", "Je n’ai pas trouvé cette commande."),
    "shipped": ("This order is on its way.", "Cette commande est en route."),
    "delivered": ("This order has arrived.", "Cette commande est arrivée."),
    "succeeded": ("Your refund has been paid.", "Votre remboursement a été effectué."),
    "accepted": ("Your refund is pending at the bank.", "Votre remboursement est en cours à la banque."),
    "unknown": (
        "I do not know yet whether the refund went through.",
        "Je ne sais pas encore si le remboursement a abouti.",
    ),
    "failed": ("The refund did not go through.", "Le remboursement n’a pas abouti."),
}
FRENCH = re.compile(r"rembours|commande|bonjour|merci|où", re.IGNORECASE)
REFUND = re.compile(r"refund|rembours", re.IGNORECASE)
ORDER_ID = re.compile(r"\bORD-[0-9]{4}\b", re.IGNORECASE)
EUROS = re.compile(r"€\s?([0-9]+(?:[.,][0-9]{1,2})?)|(?<![\w-])([0-9]+(?:[.,][0-9]{1,2})?)\s?(?:€|eur)", re.IGNORECASE)


def scripted_reply(request: dict):
    items = request["input"]
    user_messages = [index for index, item in enumerate(items) if item.get("role") == "user"]
    # A request without tools ends with a correction from the answer check, which is not the customer's message.
    start = user_messages[-1 if request.get("tools") else -2]
    message = items[start]["content"]
    results = [json.loads(item["output"]) for item in items[start:] if item.get("type") == "function_call_output"]
    step = _next_step(message, results)
    if not isinstance(step, str):
        return [step]
    english, french = ANSWERS[step]
    return french if FRENCH.search(message) else english


def _next_step(message: str, results: list[dict]) -> str | tuple[str, dict]:
    """A call, or the name of an answer."""
    mention = ORDER_ID.search(message)
    if mention is None:
        return "help"
    order_id = mention.group().upper()
    if not results:
        return "lookup_order", {"order_id": order_id}
    if not results[0]["ok"]:
        return "not_found"
    order = results[0]["data"]
    if not REFUND.search(message):
        return order["status"]
    if len(results) == 1:
        return "create_refund", {"order_id": order_id, "amount_cents": _cents(message, order["total_cents"])}

    refund = results[-1]
    if refund["ok"]:
        return "accepted" if refund.get("final") is False else "succeeded"
    return "unknown" if refund["error"]["code"] in ("OUTCOME_UNKNOWN", "IN_PROGRESS") else "failed"


def _cents(message: str, default: int) -> int:
    amount = EUROS.search(message)
    if amount is None:
        return default
    return int(Decimal((amount[1] or amount[2]).replace(",", ".")) * 100)
