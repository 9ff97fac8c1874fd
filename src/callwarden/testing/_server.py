"""An HTTP server on loopback for the scripted model. It can also be late, hang up, or stop halfway through a reply."""

import contextlib
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from callwarden.testing._steps import Action, HttpReply


class Server(socketserver.ThreadingTCPServer):
    """Serves on a free port from its creation until `stop`, with one thread for each connection.

    `answer` takes a request's path and body, and gives an action whose reply is an `HttpReply`.
    """

    daemon_threads = True
    # With the default of 5, concurrent runs overflow the queue, and wait a second for the kernel to try again.
    request_queue_size = 1024

    def __init__(self, answer: Callable[[str, bytes], Action]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.port = self.server_address[1]
        self.stopping = threading.Event()
        self._connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self._accept, name="callwarden-scripted-model", daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self.stopping.is_set():
            self.handle_request()

    def stop(self) -> None:
        """Stop accepting, and close the connections that clients keep alive, so that their threads end."""
        self.stopping.set()
        # One last connection wakes the accepting thread at once, where `shutdown` would wait for a poll.
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._thread.join()
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is not worth a traceback.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        action = self.server.answer(self.path, body)
        stopped = self.server.stopping.wait(action.delay)
        if stopped or action.drop:
            self.close_connection = True
        if stopped or action.drop == "before":
            return
        assert isinstance(action.reply, HttpReply)
        self._send(action.reply, only_half=action.drop == "halfway")

    def _send(self, reply: HttpReply, *, only_half: bool) -> None:
        """With `only_half`, the headers still promise the whole body, so that the client can tell it was cut."""
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if len(reply.chunks) == 1:
            [body] = reply.chunks
            self.send_header("content-length", str(len(body)))
            frames = [body[: len(body) // 2] if only_half else body]
        else:
            # In HTTP's chunked encoding, each chunk follows its length, and an empty chunk ends the body.
            self.send_header("transfer-encoding", "chunked")
            frames = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in reply.chunks]
            frames = frames[: len(frames) // 2] if only_half else [*frames, b"0\r\n\r\n"]
        self.end_headers()
        for frame in frames:
            self.wfile.write(frame)

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing. The base class would print a line for each request into the test's output."""
