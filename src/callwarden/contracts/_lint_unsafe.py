"""The lint rules that find a parameter which the model should not control at all.

There are three kinds: a switch that skips a check, an idempotency key, and the caller's own identity. Each rule returns
the reason and the fix, or None. They judge by the words of names and descriptions, so most of the code is there to
recognise the innocent parameters that use the same words.
"""

from callwarden.contracts import _lint_vocabulary as vocabulary
from callwarden.contracts._lint_fields import Field, FieldRule
from callwarden.contracts._lint_text import words

_SKIPPING_WORDS = vocabulary.SKIP_VERBS | vocabulary.NEGATIONS
_CHECKS_AND_LIMITS = vocabulary.CHECKS | vocabulary.LIMITS
_IDENTITIES = vocabulary.TENANTS | vocabulary.USERS | vocabulary.ROLES | vocabulary.PARTIES
_CALLER_MARKERS = vocabulary.CURRENT | vocabulary.CALLERS
_CALLER_NAME_WORDS = _IDENTITIES | _CALLER_MARKERS | {"in"}  # "in" is for `logged_in_user`.
_NAME_NOUNS = frozenset({"name", "nom", "username"})


def bypass_flag(field: Field) -> str | None:
    """A parameter such as `skip_approval`, `force` or `user_confirmed`."""
    bypasses = _boolean_bypasses(field) if "boolean" in field.types else _other_type_bypasses(field)
    if not bypasses:
        return None
    return "The model can switch off a check with it. Remove it, and decide in code, with approval or authorize."


def _boolean_bypasses(field: Field) -> bool:
    name = set(vocabulary.IDIOMS.sub("", field.spaced_name).split())
    # `skip_confirmation_email` skips an email, and not the confirmation.
    is_about_notification = not name.isdisjoint(vocabulary.NOTIFICATIONS)

    if vocabulary.SAYS_SKIP.search(field.lower_text) and not is_about_notification:
        return True
    if name & vocabulary.SKIP_VERBS and name & vocabulary.CHECKS:
        return not is_about_notification
    if name & vocabulary.OVERRIDES:
        return name.isdisjoint(vocabulary.HARMLESS_TO_FORCE) and "cache" not in field.lower_text

    # The signs below are weaker. In a read, `approved` or `no_review` only filters what is listed.
    if field.is_in_read_tool:
        return False
    if name & _SKIPPING_WORDS and name & _CHECKS_AND_LIMITS:
        return not is_about_notification
    # In a tool such as `review_expense`, `approved` is the decision that the tool exists to record.
    tool_decides = not vocabulary.DECIDE_VERBS.isdisjoint(words(field.tool.name))
    if tool_decides or not field.is_top_level:
        return False
    return bool(vocabulary.APPROVAL_FLAG_NAME.fullmatch(field.spaced_name))


def _other_type_bypasses(field: Field) -> bool:
    """Whether it is a flag written as text, such as `force: "yes"`, or a list such as `skip_checks`."""
    if field.words in (("force",), ("forcer",)):
        return any(value.lower() in vocabulary.YES for value in field.enum_strings())
    if field.is_number or not field.name_has(vocabulary.CHECKS) or field.name_has(vocabulary.NOT_FLAGS):
        return False
    return field.words[0] in vocabulary.SKIP_VERBS


def model_supplied_key(field: Field) -> str | None:
    """An idempotency key, known by its name or by its description."""
    if field.is_in_read_tool or "boolean" in field.types:
        return None
    named_as_key = vocabulary.IDEMPOTENCY_KEY_NAME.search(field.spaced_name)
    described_as_key = field.name_has(vocabulary.KEY_NOUNS) and vocabulary.SAYS_IDEMPOTENCY_KEY.search(field.lower_text)
    if not (named_as_key or described_as_key):
        return None
    return "A model that tries again makes up a new key, so the write runs twice. Remove it; send ctx.operation_id."


def model_supplied_identity(field: Field) -> str | None:
    """A parameter that says who is calling, such as `tenant_id`, as opposed to whom the call is about."""
    if not _identifies_caller(field):
        return None
    return "The model can claim to be anyone. Remove it, and take the caller's identity from ctx.caller."


def _identifies_caller(field: Field) -> bool:
    name = set(field.words) - vocabulary.IDENTIFYING_WORDS  # `current_user_id` leaves "current" and "user".
    if not name or field.is_list:
        return False

    # A search may well filter by actor or requester. Only "caller" itself leaves no doubt.
    if name <= vocabulary.CALLERS and (field.is_in_read_tool or _says_someone_else(field)):
        return "caller" in name or "appelant" in name
    if _name_says_caller(name):
        # In `change_member_role`, `current_role` is the member's role and not the caller's.
        is_only_a_role = name & vocabulary.ROLES and not name & (vocabulary.CALLERS | vocabulary.USERS)
        return not (is_only_a_role and _tool_is_about_people(field))
    if vocabulary.ADMIN_FLAG_NAME.fullmatch(field.spaced_name):
        return not _tool_is_about_people(field)
    if vocabulary.DONE_BY_NAME.fullmatch(field.spaced_name):
        return field.is_top_level and not field.is_in_read_tool
    return name <= _IDENTITIES and _context_says_caller(field, name)


def _name_says_caller(name: set[str]) -> bool:
    """Whether a name such as `current_user` or `requester_id` points at the caller by itself."""
    names_someone = name & _IDENTITIES or name & vocabulary.CALLERS
    return bool(name <= _CALLER_NAME_WORDS and name & _CALLER_MARKERS and names_someone)


def _context_says_caller(field: Field, name: set[str]) -> bool:
    """Decide for a name such as `user_id`, which could be anyone's, from its description and its tool."""
    if _says_someone_else(field):
        return False
    if vocabulary.SAYS_CALLER.search(field.lower_text):
        return True
    if name <= vocabulary.TENANTS:
        return not _tenant_is_subject(field)

    # A nested user or role, or a whole user object, is part of a record.
    if _tool_is_about_people(field) or not field.is_top_level or "object" in field.types:
        return False
    if name & vocabulary.ROLES:
        is_about_access = vocabulary.SAYS_ACCESS.search(f"{field.lower_text} {field.enum_strings()}")
        return bool(name & vocabulary.USERS or is_about_access)
    # A user's name is mostly that of someone to look up. An application knows its caller by an id.
    return name <= vocabulary.USERS and not field.name_has(_NAME_NOUNS)


def _tenant_is_subject(field: Field) -> bool:
    """Whether the tool manages tenants, or is about renting a home."""
    tool_name = words(field.tool.name)
    if not vocabulary.TENANTS.isdisjoint(tool_name):
        return True
    context = (*tool_name, *words(field.lower_text), *words(field.tool.description[:200]))
    return not vocabulary.RENTING.isdisjoint(context)


def _says_someone_else(field: Field) -> bool:
    return bool(vocabulary.SAYS_SOMEONE_ELSE.search(field.lower_text))


def _tool_is_about_people(field: Field) -> bool:
    """Whether it is a tool such as `invite_member`, whose users and roles are its subject and not its caller."""
    return not vocabulary.PEOPLE.isdisjoint(words(field.tool.name))


UNSAFE_FIELD_RULES: dict[str, FieldRule] = {
    "bypass-flag": bypass_flag,
    "model-supplied-key": model_supplied_key,
    "model-supplied-identity": model_supplied_identity,
}
