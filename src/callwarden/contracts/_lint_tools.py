"""The lint rules about a tool as a whole. Each returns the reason and the fix, or None if it finds nothing."""

from collections.abc import Callable, Sequence

from callwarden.contracts import _lint_vocabulary as vocabulary
from callwarden.contracts._contract import Contract
from callwarden.contracts._lint_fields import Field
from callwarden.contracts._lint_text import only_repeats, words
from callwarden.schema._names import wire_name

_DELETES = "deletes or closes something"
_MOVES_MONEY = "moves money"


def refused_name(tool: Contract) -> str | None:
    """A strict definition whose name the API would refuse. callwarden renames its own tools when it sends them."""
    if not tool.strict or tool.declared or tool.namespace or wire_name(tool.name) == tool.name:
        return None
    return "The API refuses its name. Use at most 64 letters, digits, _ and -."


def missing_description(tool: Contract) -> str | None:
    fix = "Say what the tool does, when to use it and what it does not do."
    if not tool.description.strip():
        return f"It has no description. {fix}"
    if only_repeats(tool.name, tool.description):
        return f"Its description only repeats its name. {fix}"
    return None


def unrecoverable_write(tool: Contract) -> str | None:
    """A write that has no way to find out, after a timeout, whether it happened."""
    if tool.policy is None or tool.effect != "write":
        return None
    if tool.policy.get("reconcile") or tool.policy.get("idempotent_for"):
        return None
    return "After a timeout, only a person can find out whether this write happened. Add reconcile or idempotent_for."


def unapproved_destructive(tool: Contract) -> str | None:
    """A tool that deletes something or moves money, and that nobody is asked to approve."""
    name = words(tool.name)
    if tool.effect == "read":
        # `refund_status` and `close_price` really are reads, so only a leading verb of deletion counts.
        if not name or name[0] not in vocabulary.DELETE_VERBS:
            return None
        return "Its name says that it deletes, but as a read it is never approved. Declare it a write, with approval."

    if not _is_known_to_skip_approval(tool):
        return None
    harm = _harm(name) or _harm(_first_word(tool.description))
    if not harm:
        return None
    if tool.policy is None:
        return f"It {harm}, yet destructiveHint: false tells clients that they need not ask. Set the hint to true."
    return f"It {harm} on the model's word alone. Add approval=True, or a callback for the cases that need it."


def unlimited_amount(tool: Contract, fields: Sequence[Field]) -> Field | None:
    """The first amount of money that a write takes, if it has no limit, rule or approval."""
    if tool.policy is None or tool.effect != "write":
        return None
    if any(tool.policy.get(guard) for guard in ("limits", "require", "approval")):
        return None
    money = vocabulary.MONEY | vocabulary.CURRENCY_UNITS
    for field in fields:
        if field.is_number and not money.isdisjoint(field.words) and field.words[-1] not in vocabulary.NOT_AMOUNTS:
            return field
    return None


def _is_known_to_skip_approval(tool: Contract) -> bool:
    if tool.policy is not None:
        limits = tool.policy.get("limits")
        a_limit_asks = isinstance(limits, dict) and any(
            isinstance(terms, dict) and terms.get("then") == "approval" for terms in limits.values()
        )
        return not (tool.policy.get("approval") or a_limit_asks)
    # A plain definition says nothing of approval, except through the MCP hint that tells clients not to ask.
    return tool.annotations.get("destructiveHint") is False


def _first_word(description: str) -> tuple[str, ...]:
    """The word that is usually a description's verb, such as "deletes" in "Permanently deletes a file", if any."""
    without_adverbs = [word for word in words(description[:200]) if word not in vocabulary.ADVERBS]
    return tuple(without_adverbs[:1])


def _harm(phrase: tuple[str, ...]) -> str | None:
    """The lasting harm that a phrase such as ("cancel", "order") names, if any, worded to follow "It"."""
    verb = _first_verb(phrase)
    if verb in vocabulary.DELETE_VERBS:
        return _DELETES
    if _has_harmless_object(phrase, verb):
        return None
    if verb in vocabulary.REMOVE_VERBS:
        return _DELETES
    if verb in vocabulary.PAY_VERBS:
        return _MOVES_MONEY
    # `send_payment` and `payment` move money, but `list_payments` does not.
    names_payment = not vocabulary.PAYMENT_NOUNS.isdisjoint(phrase)
    verb_may_pay = not verb or verb in vocabulary.TRANSFER_VERBS or verb in vocabulary.PAYMENT_NOUNS
    return _MOVES_MONEY if names_payment and verb_may_pay else None


def _first_verb(phrase: tuple[str, ...]) -> str:
    """The first known verb, without the "s" of "deletes". Empty if there is none."""
    for word in phrase:
        for form in (word, word.removesuffix("s")):
            if form in vocabulary.VERBS:
                return form
    return ""


def _has_harmless_object(phrase: tuple[str, ...], verb: str) -> bool:
    """The object is the last word in English (`remove_order_tag`), and the first after the verb in French."""
    if phrase and phrase[-1] in vocabulary.HARMLESS_NOUNS:
        return True
    nouns = [word for word in phrase if word != verb and word not in vocabulary.FILLER]
    return bool(nouns) and nouns[0] in vocabulary.HARMLESS_FRENCH_NOUNS


TOOL_RULES: dict[str, Callable[[Contract], str | None]] = {
    "strict": refused_name,
    "description": missing_description,
    "unrecoverable-write": unrecoverable_write,
    "unapproved-destructive": unapproved_destructive,
}
