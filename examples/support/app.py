"""The whole service. Each of its processes serves requests and runs a worker, and they share only the ledger.

uvicorn examples.support.app:from_environment --factory --workers 2
"""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import fields

from fastapi import FastAPI
from httpx2 import AsyncClient
from openai import AsyncOpenAI
from pydantic.dataclasses import dataclass

from callwarden import Agent, Worker

from .bank import Bank, webhook_routes
from .login import mount_console
from .notices import Chat
from .routes import add_routes
from .shop import Shop
from .tools import Deps, create_runtime

INSTRUCTIONS = "You answer a shop's customers, briefly and in their language. Look an order up before you refund it."


@dataclass(frozen=True, kw_only=True)
class Settings:
    ledger: str
    """A file path, or a `postgresql://` URL."""
    model: str
    public_url: str
    shop_url: str
    chat_url: str
    bank_url: str
    bank_webhook_secret: str
    lease: float = 30
    """Seconds after which the work of a process that has died is taken over."""


def create_app(settings: Settings, *, client: AsyncOpenAI | None = None) -> FastAPI:
    """Without `client`, the model's address and key come from the SDK's own environment variables."""
    shop = Shop(AsyncClient(base_url=settings.shop_url, timeout=20))
    bank = Bank(AsyncClient(base_url=settings.bank_url, timeout=20))
    chat = Chat(AsyncClient(base_url=settings.chat_url, timeout=10), console_url=f"{settings.public_url}/console")
    deps = Deps(shop, bank)

    runtime = create_runtime(settings.ledger, lease=settings.lease)
    agent = Agent(runtime, name="support", model=settings.model, client=client, instructions=INSTRUCTIONS)
    # A run may go on a day after it was asked for. With `refresh`, it has the rights that its user has by then.
    worker = Worker(agent, deps=deps, refresh=shop.refresh, on_notice=chat.announce)

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with shop.http, bank.http, chat.http, runtime:
            working = asyncio.create_task(worker.run())
            yield
            worker.stop()
            await working

    app = FastAPI(title="Support", lifespan=lifespan)
    add_routes(app, agent, deps, shop.identify)
    app.include_router(webhook_routes(runtime, settings.bank_webhook_secret))
    mount_console(app, runtime, deps)
    return app


def from_environment() -> FastAPI:
    """Each setting comes from a variable such as `SUPPORT_LEDGER`."""
    variables = {field.name: f"SUPPORT_{field.name.upper()}" for field in fields(Settings)}
    values = {name: os.environ[variable] for name, variable in variables.items() if variable in os.environ}
    return create_app(Settings(**values))
