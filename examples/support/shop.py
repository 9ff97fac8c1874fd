"""The shop's own orders and accounts. Replace this with your database and your authentication."""

from dataclasses import dataclass
from typing import Any

from httpx2 import AsyncClient

from callwarden import Caller, ToolError


@dataclass(frozen=True)
class Shop:
    http: AsyncClient

    async def order(self, caller: Caller, order_id: str) -> dict[str, Any]:
        """Another customer's order is refused exactly as a missing one."""
        order = await self._find("/orders/find", tenant=caller.tenant, user=caller.user, order_id=order_id)
        if order is None:
            raise ToolError("ORDER_NOT_VISIBLE", "No such order in the customer's account.")
        return order

    async def identify(self, token: str) -> Caller | None:
        account = await self._find("/accounts/by-token", token=token)
        return None if account is None else Caller(**account)

    async def refresh(self, caller: Caller) -> Caller | None:
        """The user with the scopes that they have now, or None if their account was closed."""
        account = await self._find("/accounts/by-user", tenant=caller.tenant, user=caller.user)
        return None if account is None else Caller(**account)

    async def _find(self, path: str, **query: str | None) -> dict[str, Any] | None:
        response = await self.http.post(path, json=query)
        return response.raise_for_status().json()
