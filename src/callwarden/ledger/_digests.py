"""The digests by which the ledger finds operations, runs and calls. They are stored, so no recipe may ever change.

Indexes hold digests rather than the text itself, so that NUL, lone surrogates and very long keys behave the same on
every database. Run and conversation ids are private to their user, so their digests include the tenant and the user.
"""

import hashlib
import json
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

from callwarden.ledger._record import OperationRecord

# An MCP client has no runs or conversations. Its operations are stored under these made-up ids.
MCP_CONVERSATION = "mcp"
MCP_RUN_PREFIX = "mcp_"


def digest(*parts: str | int | None) -> str:
    """A digest of `json.dumps(parts)`. A write needs a dozen, and an encoder is slow to set up for each."""
    texts = [encode_basestring_ascii(part) if isinstance(part, str) else _json_of_other_value(part) for part in parts]
    return hashlib.sha256(f"[{', '.join(texts)}]".encode()).hexdigest()[:32]


def _json_of_other_value(part: object) -> str:
    return str(part) if type(part) is int else json.dumps(part)


@lru_cache(maxsize=256)
def tenant_digest(tenant: str) -> str:
    return digest("tenant", tenant)


@lru_cache(maxsize=256)
def owner_digest(tenant: str, user: str | None) -> str:
    """Names one user of one tenant."""
    return digest("owner", tenant, user)


@lru_cache(maxsize=256)
def run_digest(tenant: str, user: str | None, run_id: str) -> str:
    return digest("run", tenant, user, run_id)


@lru_cache(maxsize=256)
def conversation_digest(tenant: str, user: str | None, conversation_id: str | None) -> str | None:
    if conversation_id is None:
        return None
    return digest("conversation", owner_digest(tenant, user), conversation_id)


@lru_cache(maxsize=256)
def tool_digest(tool: str) -> str:
    return digest("tool", tool)


def resource_digest(tenant: str, resource: str) -> str:
    return digest("resource", tenant, resource)


@lru_cache(maxsize=256)
def agent_digest(name: str) -> str:
    return digest("agent", name)


def is_from_mcp(run_id: str, conversation_id: str | None) -> bool:
    return conversation_id == MCP_CONVERSATION and run_id.startswith(MCP_RUN_PREFIX)


class OperationDigests(NamedTuple):
    """Whose an operation is, and the groups that it belongs to.

    The database allows one running or unknown operation at a time in each of the last three groups.
    """

    tenant: str
    owner: str
    run: str
    conversation: str | None
    tool: str
    resource_or_tool: str | None
    """All writes on its resource. For a tool with neither key nor resource, all calls of that tool in its run."""
    equal_calls: str
    """Its user's calls of that tool with equal arguments."""
    tool_in_conversation: str | None
    """For a tool with neither key nor resource, all calls of that tool in its conversation."""


def digests_of(record: OperationRecord) -> OperationDigests:
    owner = owner_digest(record.tenant, record.user)
    run = run_digest(record.tenant, record.user, record.run_id)
    resource_or_tool = None
    tool_in_conversation = None
    conversation = None
    if record.resource is not None:
        resource_or_tool = resource_digest(record.tenant, record.resource)
    elif not record.keyed:
        resource_or_tool = digest("tool in run", run, record.tool)
        if record.conversation_id is not None:
            tool_in_conversation = digest("tool in conversation", owner, record.conversation_id, record.tool)
    if not is_from_mcp(record.run_id, record.conversation_id):
        conversation = conversation_digest(record.tenant, record.user, record.conversation_id)
    return OperationDigests(
        tenant=tenant_digest(record.tenant),
        owner=owner,
        run=run,
        conversation=conversation,
        tool=tool_digest(record.tool),
        resource_or_tool=resource_or_tool,
        equal_calls=digest("equal", owner, record.tool, record.fingerprint),
        tool_in_conversation=tool_in_conversation,
    )


def equal_calls_in_run(digests: OperationDigests) -> str:
    """The name under which a run remembers another run's operation that has answered a call with these arguments."""
    return digest("asked", digests.run, digests.equal_calls)


def calls_under_key(conversation: str, identity: str) -> str:
    """The name under which a conversation remembers its calls with this key, so that the latest of them wins."""
    return digest("under key", conversation, identity)


def erased_with_parameter(identity: str, parameter: str) -> str:
    """It is kept beside an erased key, to show later whether the key's fields have been renamed since."""
    return digest("erased", identity, parameter)


def held_call_of_format_1(digests: OperationDigests, turn_key: str) -> str:
    """The name under which format 1 remembered the operation that held a call back. Nothing new is stored under it."""
    return digest("held", digests.run, turn_key, digests.equal_calls)
