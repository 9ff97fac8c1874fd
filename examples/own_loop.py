"""Keep your own loop on the OpenAI SDK, and let callwarden run the calls.

python examples/own_loop.py
callwarden schema examples/own_loop.py:runtime
"""

import asyncio
from typing import Annotated

from openai import AsyncOpenAI
from pydantic import Field

from callwarden import Read, Runtime, tool

STOCK = {"SKU-001": 12}


@tool(Read(), timeout=5)
def count_stock(sku: Annotated[str, Field(pattern=r"^SKU-[0-9]{3}$")]) -> dict:
    """Return how many units of a product are in the warehouse.

    Args:
        sku: The product's reference, such as SKU-001.
    """
    return {"sku": sku, "units": STOCK.get(sku, 0)}


runtime = Runtime([count_stock])


async def answer(client, question):
    history = [{"role": "user", "content": question}]
    for _ in range(8):
        reply = await client.responses.create(
            model="gpt-6-astra", tools=runtime.definitions("responses"), input=history
        )
        # With a write tool, also pass caller= and run_id=.
        results = await runtime.execute(reply, history=history)
        if not results:
            return reply.output_text
        history += [item.to_dict() for item in reply.output]
        history += [result.to_item("responses") for result in results]
    raise RuntimeError("The model is still calling tools after 8 turns.")


async def main():
    async with AsyncOpenAI() as client:
        print(await answer(client, "Combien reste-t-il de SKU-001 ?"))


if __name__ == "__main__":
    asyncio.run(main())
