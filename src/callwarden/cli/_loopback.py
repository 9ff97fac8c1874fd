"""Opens the port of `console` and of `mcp serve --http`, which only this machine can reach."""

import os
import socket

from callwarden.cli._errors import InputError

_HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Port 0 takes any free one. Call this before printing the address, so that the address works at once."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; try another --port") from None
    # Connections inherit this option. Without it, a body waits some 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def base_url(listener: socket.socket) -> str:
    return f"http://{_HOST}:{listener.getsockname()[1]}"
