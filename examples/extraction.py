"""A typed, validated answer, with no tool at all.

python examples/extraction.py
callwarden run examples/extraction.py:agent "ORD-1042 est arrivée cassée, rendez-moi 49,90 €." --json
"""

from typing import Literal

from pydantic import BaseModel, Field

from callwarden import Agent, Runtime


class Complaint(BaseModel):
    order_id: str = Field(pattern=r"^ORD-[0-9]{4}$")
    problem: Literal["damaged", "late", "missing", "other"]
    refund_cents: int | None = Field(default=None, ge=1, description="The amount asked for, in euro cents, if any.")


agent = Agent(Runtime([]), model="gpt-6-astra", instructions="Extract the customer's complaint.", output=Complaint)

if __name__ == "__main__":
    run = agent.run_sync("ORD-1042 est arrivée cassée, rendez-moi 49,90 €.")
    print(repr(run.output) if run.status == "completed" else f"No answer: {run.reason or run.status}")
