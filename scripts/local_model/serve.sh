#!/bin/sh
# Serves the model that setup.sh put in DIR, on loopback, until it is stopped.
# Usage: serve.sh DIR [PORT]
set -eu
dir=${1:?usage: serve.sh DIR [PORT]}

# Temperature 0 makes runs repeatable, and the cap on tokens ends a reply that loops.
exec "$dir/build/bin/llama-server" --model "$dir/model.gguf" --alias smollm2 \
    --host 127.0.0.1 --port "${2:-18080}" --ctx-size 8192 --temp 0 --n-predict 256 \
    --jinja --chat-template-file "$(dirname "$0")/chat_template.jinja"
