"""The shop that `callwarden demo` shows, which also serves as a target to try the other commands on.

For example:

    callwarden run callwarden.demo:agent "Where is ORD-1042?" --tenant acme --deps callwarden.demo:Shop
"""

from callwarden.demo._shop import Shop, agent, runtime

__all__ = ["Shop", "agent", "runtime"]
