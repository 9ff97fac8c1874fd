"""Starts the service and its stand-ins on loopback. It needs no key unless a real model is asked for.

python -m examples.support
"""

import argparse
import os
import tempfile
from pathlib import Path

import uvicorn

from .standins import StandIns


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.support", description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000, help="8000 by default")
    parser.add_argument("--workers", type=int, default=2, help="server processes, 2 by default")
    parser.add_argument("--ledger", help="a file or a postgresql:// URL; by default a temporary file")
    parser.add_argument("--model", help="a real model, reached with OPENAI_API_KEY; by default the scripted one")
    options = parser.parse_args()
    if options.model and not os.environ.get("OPENAI_API_KEY"):
        parser.error("--model needs OPENAI_API_KEY. Leave --model out to use the scripted model.")
    if not 1 <= options.port <= 65535 or options.workers < 1:
        parser.error("--port goes from 1 to 65535, and --workers is at least 1.")

    url = f"http://127.0.0.1:{options.port}"
    with StandIns(service_url=url, echo=True) as standins, tempfile.TemporaryDirectory() as folder:
        ledger = options.ledger or str(Path(folder, "support.db"))
        os.environ.update(standins.environment(ledger, model=options.model))
        print(f"Model: {options.model or 'scripted'}\nService: {url}\nConsole: {url}/login")
        for user, token in standins.shop.tokens.items():
            print(f"Token of {user}: {token}", flush=True)
        uvicorn.run(
            f"{__package__}.app:from_environment",
            factory=True,
            host="127.0.0.1",
            port=options.port,
            workers=options.workers,
            access_log=False,
        )


if __name__ == "__main__":
    main()
