"""One read tool on Chat Completions. A runtime with reads alone needs no ledger and no caller.

python examples/weather.py
callwarden run examples/weather.py:agent "Quel temps fait-il à Lyon ?"
"""

from typing import Annotated

from pydantic import Field

from callwarden import Agent, Read, Runtime, ToolError, tool

FORECASTS = {"lyon": ("sunny", 18), "paris": ("rain", 12)}  # stands in for a weather service


@tool(Read(), timeout=5)
def get_weather(city: Annotated[str, Field(max_length=80)]) -> dict:
    """Return the current sky and temperature in a city.

    Args:
        city: The city's name, such as Paris.
    """
    if city.lower() not in FORECASTS:
        raise ToolError("UNKNOWN_CITY", "There is no forecast for this city.")
    sky, celsius = FORECASTS[city.lower()]
    return {"city": city, "sky": sky, "celsius": celsius}


agent = Agent(Runtime([get_weather]), model="gpt-4o", api="chat")  # gpt-6-astra takes tools on Responses only

if __name__ == "__main__":
    print(agent.run_sync("Quel temps fait-il à Lyon ?").text)
