"""The digests by which operations and runs are found. They are stored, so no recipe here may ever change.

Indexes hold digests rather than the text itself, so that NUL, lone surrogates and very long keys behave the same
on every database.
"""

import hashlib
import json
from functools import lru_cache
from typing import NamedTuple

from callwarden.ledger._record import Record


def digest(*parts: str | int | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@lru_cache(maxsize=256)
def tenant_mark(tenant: str) -> str:
    return digest("tenant", tenant)


@lru_cache(maxsize=256)
def owner_mark(tenant: str, user: str | None) -> str:
    return digest("owner", tenant, user)


@lru_cache(maxsize=256)
def run_mark(tenant: str, user: str | None, run_id: str) -> str:
    return digest("run", tenant, user, run_id)


def equal_mark(owner: str, tool: str, fingerprint: str) -> str:
    return digest("equal", owner, tool, fingerprint)


def conversation_mark(tenant: str, user: str | None, conversation_id: str | None) -> str | None:
    return None if conversation_id is None else digest("conversation", owner_mark(tenant, user), conversation_id)


class Marks(NamedTuple):
    """Who an operation belongs to and, from `subject` on, what it keeps to itself while in flight."""

    tenant: str
    owner: str
    run: str
    subject: str | None
    """Its resource; for a tool with neither key nor resource, that tool in that run."""
    equal: str
    """Its user's calls of that tool with equal arguments."""
    thread: str | None
    """For a tool with neither key nor resource, that tool in that conversation."""


def marks(record: Record) -> Marks:
    owner, run = owner_mark(record.tenant, record.user), run_mark(record.tenant, record.user, record.run_id)
    subject = thread = None
    if record.resource is not None:
        subject = digest("resource", record.tenant, record.resource)
    elif not record.keyed:
        subject = digest("tool in run", run, record.tool)
        if record.conversation_id is not None:
            thread = digest("tool in conversation", owner, record.conversation_id, record.tool)
    equal = equal_mark(owner, record.tool, record.fingerprint)
    return Marks(tenant_mark(record.tenant), owner, run, subject, equal, thread)


class Links(NamedTuple):
    """The names under which a call remembers operations."""

    own: str
    """The operation that answers this very call."""
    held: str
    """The operation that held it back, or its twin in the same turn."""
    asked: str
    """For an equal call in its run: the latest request for approval, or another run's success that was replayed."""
    reply: str
    """Stored with `own` and `held`. It tells two turns apart only if both came with their reply's id."""


def held_link(run: str, turn: str, equal: str) -> str:
    return digest("held", run, turn, equal)


def asked_link(run: str, equal: str) -> str:
    return digest("asked", run, equal)


def links(call: str, turn: str, reply: str, of: Marks) -> Links:
    return Links(call, held_link(of.run, turn, of.equal), asked_link(of.run, of.equal), reply)
