"""Gives a `Runtime` the tools of an MCP server. Needs the `mcp` extra.

A server can change a tool at any time, after the application has decided how far to trust it. So `MCPTools` keeps the
definitions that it first saw, the *accepted* ones, and builds its tools from those. A tool whose definition has changed
since refuses to run until the application has reviewed the change with `changes` and passed it to `accept`.
"""

# ruff: noqa: E402 (the extra is checked before it is imported)

from callwarden.integrations._extras import require

require("mcp", "mcp")

import atexit
import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from mcp import StdioServerParameters
from mcp.server import MCPServer, Server

from callwarden.integrations.mcp._definitions import Definition, by_name, same_meaning
from callwarden.integrations.mcp._link import Link, ServerUnavailable
from callwarden.integrations.mcp._tools import Declaration, ToolBuilder, read_declarations
from callwarden.runtime._sync import blocking
from callwarden.tools._effects import check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.tools._tool import Tool

__all__ = ["Change", "MCPTools"]

_MAX_NAMES_IN_ERROR = 50


@dataclass(frozen=True, kw_only=True)
class Change:
    """How one of a server's tools differs from the definition that was accepted."""

    name: str
    """The server's name for the tool."""
    before: Mapping[str, Any] | None
    """The accepted definition. None if the tool is new."""
    after: Mapping[str, Any] | None
    """The present definition. None if the tool is gone."""


class MCPTools:
    """One server's tools. Open it with `async with`, `with` or `connect`; they then work from any loop or thread.

    Args:
        server: A URL (streamable HTTP), a command as a list of words (stdio), or the SDK's `StdioServerParameters`
            or server object.
        declare: By the server's name for a tool, its effect, or a dict of "effect" and the options of `tool`.
            A tool with no declared effect is a write that needs approval.
        trust_hints: Take an undeclared tool's effect from the server's hints.
        prefix: Put before each name, to keep servers apart.
        headers: Sent with each HTTP request.
        timeout: Seconds to connect and list the tools; 30 by default. Each call has its tool's own timeout.

    Raises:
        DefinitionError: An argument is wrong.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]] | StdioServerParameters | Server[Any] | MCPServer,
        *,
        declare: Mapping[str, Declaration] | None = None,
        trust_hints: bool = False,
        prefix: str = "",
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
    ) -> None:
        check_seconds("timeout", timeout)
        if not isinstance(trust_hints, bool):
            raise DefinitionError(f"trust_hints is {trust_hints!r}; give True or False.")
        if not isinstance(prefix, str):
            raise DefinitionError(f'prefix is {prefix!r}; give text, such as "git_".')
        if headers is not None and not isinstance(server, str):
            raise DefinitionError("headers need a URL; give a command its variables with StdioServerParameters(env=).")
        target, self._label = _target(server)
        self._link = Link(target, headers, timeout)
        declarations = read_declarations({} if declare is None else declare)
        self._builder = ToolBuilder(link=self._link, prefix=prefix, declarations=declarations, trust_hints=trust_hints)
        self._accepted: _Accepted | None = None

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The accepted tools, to give to a `Runtime`. Raises `RuntimeError` before the first connection."""
        return self._require_accepted().tools

    @property
    def skipped(self) -> Mapping[str, str]:
        """The tools that could not be converted, by name, each with the reason."""
        return dict(self._require_accepted().skipped)

    async def connect(self) -> Self:
        """Start or reach the server. The first time, its definitions are accepted as they are.

        Raises:
            ConnectionError: It could not be reached, or did not list its tools in time.
            DefinitionError: A declaration is wrong, or names a tool that the server lacks.
        """
        self._link.closed = False
        try:
            definitions = await self._list_definitions()
            if self._accepted is None:
                self._check_declared_names(definitions)
                self._accept(definitions)
        except BaseException:
            await self.aclose()
            raise
        atexit.register(self.close)
        return self

    async def changes(self) -> list[Change]:
        """How the server's definitions now differ in meaning from the accepted ones. Raises `ConnectionError`."""
        before = self._require_accepted().definitions
        after = await self._list_definitions()
        return [
            Change(name=name, before=copy.deepcopy(before.get(name)), after=copy.deepcopy(after.get(name)))
            for name in before | after
            if not same_meaning(before.get(name), after.get(name))
        ]

    def accept(self, changes: Iterable[Change]) -> tuple[Tool, ...]:
        """Accept exactly these changes, and give the new `tools`. A runtime's tools are fixed: build a new one."""
        merged = self._require_accepted().definitions | {change.name: change.after for change in changes}
        still_listed = {name: dict(definition) for name, definition in merged.items() if definition is not None}
        self._accept(copy.deepcopy(still_listed))  # The caller still holds the changes, and could edit them.
        return self.tools

    async def aclose(self) -> None:
        """Disconnect, and end a server that was started here. Its tools then fail, with nothing sent."""
        atexit.unregister(self.close)
        await self._link.close()

    def connect_sync(self) -> Self:
        """`connect`, for code that is not async."""
        blocking(MCPTools.connect)(self)
        return self

    def close(self) -> None:
        """`aclose`, for code that is not async."""
        blocking(MCPTools.aclose)(self)

    changes_sync = blocking(changes)

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self.connect_sync()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_accepted(self) -> "_Accepted":
        if self._accepted is None:
            raise RuntimeError("MCPTools is not connected yet; use `async with`, `with`, connect() or connect_sync().")
        return self._accepted

    def _check_declared_names(self, definitions: dict[str, Definition]) -> None:
        """A misspelled name would leave the tool that was meant without its guards."""
        for name in self._builder.declarations:
            if name not in definitions:
                known = ", ".join(map(repr, list(definitions)[:_MAX_NAMES_IN_ERROR])) or "none"
                raise DefinitionError(f"Tool {name}: it is declared, but {self._label} has only: {known}.")

    def _accept(self, definitions: dict[str, Definition]) -> None:
        tools, skipped = self._builder.build(definitions)
        self._accepted = _Accepted(definitions, tools, skipped)

    async def _list_definitions(self) -> dict[str, Definition]:
        try:
            listing = await self._link.list_tools()
        except ServerUnavailable as error:
            raise ConnectionError(f"Cannot use {self._label}: {error}.") from error.__cause__
        return by_name(listing.entries)


@dataclass(frozen=True)
class _Accepted:
    """The accepted definitions, the tools built from them, and the reason for each that gave no tool."""

    definitions: dict[str, Definition]
    tools: tuple[Tool, ...]
    skipped: dict[str, str]


def _target(server: Any) -> tuple[Any, str]:
    """What the SDK connects to, and a label for error messages, which holds no password, query or argument."""
    if isinstance(server, str) and server.lower().startswith(("http://", "https://")):
        _credentials, _, host = urlsplit(server).netloc.rpartition("@")
        return server, f"the MCP server at {host}"
    if isinstance(server, list | tuple) and server and all(isinstance(word, str | os.PathLike) for word in server):
        command, *arguments = map(os.fspath, server)
        server = StdioServerParameters(command=command, args=arguments)
    if isinstance(server, StdioServerParameters):
        return server, f"the MCP server {server.command}"
    if isinstance(server, Server | MCPServer):
        return server, f"the MCP server {server.name}"
    raise DefinitionError('Give MCPTools an http(s) URL, or a command as a list such as ["mcp-server-git", "-r", "."].')
