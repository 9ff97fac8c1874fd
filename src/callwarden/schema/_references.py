"""Finds what a `$ref` points to, inside the schema that holds it. Nothing is ever fetched.

A reference is a URI, relative to the nearest `$id` above it. The part before `#` names a resource: the whole schema,
or a subschema that has an `$id`. The part after `#` is a JSON Pointer into that resource (`#/$defs/Order`) or the
name of an anchor (`#order`).
"""

from typing import Any
from urllib.parse import unquote, urljoin

from callwarden.schema._errors import SchemaError


class Resolver:
    """Resolves the references of one schema."""

    def __init__(self, root: dict[str, Any], *, old_draft: bool) -> None:
        self._old_draft = old_draft
        self._by_uri: dict[str, Any] = {"": root}
        """Each resource and each anchor."""
        self._base_uris: dict[int, str] = {}
        """For each subschema, by `id()`, the URI that its references are relative to."""
        self._index(root, "")

    def resolve(self, reference: str, holder: dict[str, Any], field: str) -> Any:
        """The target of a reference that stands in the subschema `holder`. Raises `SchemaError` naming `field`."""
        uri = _join_uri(self._base_uris.get(id(holder), ""), reference)
        resource, _, fragment = uri.partition("#")
        if resource not in self._by_uri:
            problem = f"refers to {reference}, which is outside the schema and is never fetched"
            raise SchemaError(field, problem, "copy it into $defs")
        is_anchor = fragment and not fragment.startswith("/")
        try:
            return self._by_uri[uri] if is_anchor else _follow_pointer(self._by_uri[resource], fragment)
        except (LookupError, TypeError, ValueError):
            raise SchemaError(field, f"refers to {reference}, which does not exist", "add it or fix the $ref") from None

    def _index(self, container: dict[str, Any] | list[Any], base_uri: str) -> None:
        """Register every object, even under an unknown keyword, since a pointer may lead anywhere."""
        if isinstance(container, dict):
            base_uri = self._register(container, base_uri)
        members = container.values() if isinstance(container, dict) else container
        for member in members:
            if type(member) in (dict, list):
                self._index(member, base_uri)

    def _register(self, schema: dict[str, Any], base_uri: str) -> str:
        """Record the `$id` and the anchors of one subschema, and return the base URI that holds inside it."""
        old_style_id = schema.get("id") if self._old_draft else None
        own_id = schema.get("$id", old_style_id)
        if isinstance(own_id, str):
            uri = _join_uri(base_uri, own_id).removesuffix("#")
            self._by_uri.setdefault(uri, schema)
            base_uri = uri.partition("#")[0]
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(schema.get(keyword), str):
                self._by_uri[f"{base_uri}#{schema[keyword]}"] = schema
        self._base_uris[id(schema)] = base_uri
        return base_uri


def _join_uri(base: str, reference: str) -> str:
    if reference.startswith("#"):  # `urljoin` would drop a base whose scheme it does not know, such as "urn:".
        return base + reference
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference


def _follow_pointer(document: Any, pointer: str) -> Any:
    """Follow a JSON Pointer (RFC 6901), in which `~1` stands for a slash and `~0` for a tilde."""
    found = document
    for step in unquote(pointer).split("/")[1:]:
        key = int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
        found = found[key]
    return found
