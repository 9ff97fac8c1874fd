"""Another name for the demo's shop, so that a target such as `callwarden.cli._shop:agent` keeps working.

The manual of version 0.1.0 spells its targets that way. New commands should say `callwarden.demo:agent`.
"""

from callwarden.demo._shop import *  # noqa: F403
