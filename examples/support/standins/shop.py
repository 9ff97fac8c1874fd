"""A stand-in for the shop's orders and accounts."""

import hashlib
import secrets
from typing import Annotated

from fastapi import APIRouter, Body

Field = Annotated[str, Body(embed=True)]


class FakeShop:
    def __init__(self) -> None:
        self.orders: dict[tuple[str, str, str], dict] = {}  # By tenant, user and order id.
        self.accounts: dict[tuple[str, str], dict] = {}  # By tenant and user. Deleting one closes it.
        self.tokens: dict[str, str] = {}  # By user.
        self._owners: dict[bytes, tuple[str, str]] = {}  # By a token's digest, so a look-up's time tells nothing.
        self.router = APIRouter()
        self.router.post("/orders/find")(self.order)
        self.router.post("/accounts/by-token")(self.account_by_token)
        self.router.post("/accounts/by-user")(self.account)

    def add_account(self, tenant: str, user: str, *scopes: str) -> str:
        """Returns its token."""
        token = self.tokens[user] = secrets.token_urlsafe()
        self.accounts[tenant, user] = {"tenant": tenant, "user": user, "scopes": scopes}
        self._owners[hashlib.sha256(token.encode()).digest()] = (tenant, user)
        return token

    async def order(self, tenant: Field, user: Field, order_id: Field):
        return self.orders.get((tenant, user, order_id))

    async def account_by_token(self, token: Field):
        return self.accounts.get(self._owners.get(hashlib.sha256(token.encode()).digest()))

    async def account(self, tenant: Field, user: Field):
        return self.accounts.get((tenant, user))
