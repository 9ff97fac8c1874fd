#!/bin/sh
# Asks the served model about the weather and about an order, on both APIs. Stops at a run that does not complete.
# Usage: ask.sh [PORT], with callwarden on the PATH.
set -eu
examples=$(cd "$(dirname "$0")/../../examples" && pwd)
export OPENAI_BASE_URL="http://127.0.0.1:${1:-18080}/v1" OPENAI_API_KEY=local

# The orders example keeps its ledger in the current folder.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

ask() {
    printf '\n[%s] %s\n' "$api" "$2"
    callwarden run "$@" --model smollm2 --api "$api"
}

for api in responses chat; do
    ask "$examples/weather.py:agent" "Quel temps fait-il à Lyon ?"
    ask "$examples/orders.py:agent" "Où se trouve la commande ORD-1042 ?" --tenant acme --deps "$examples/orders.py:Shop"
done
