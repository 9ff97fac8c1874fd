"""An HTTP server on loopback that sends the steps that it is given, broken ones included."""

import contextlib
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from callwarden.testing._steps import Http, Step


class Server(socketserver.ThreadingTCPServer):
    """Serves from creation until `stop`. `answer` turns a path and a body into a raw step."""

    daemon_threads = True
    request_queue_size = 1024  # the default of 5 makes concurrent runs wait a second for the kernel to try again

    def __init__(self, answer: Callable[[str, bytes], Step]) -> None:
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
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no fault
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        step = self.server.answer(self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
        stopped = self.server.stopping.wait(step._delay)
        if stopped or step._drop:
            self.close_connection = True
        if not stopped and step._drop != "before":
            assert isinstance(step._reply, Http)
            self._send(step._reply, whole=step._drop is None)

    def _send(self, reply: Http, *, whole: bool) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if len(reply.chunks) == 1:
            [body] = reply.chunks
            self.send_header("content-length", str(len(body)))
            frames = [body if whole else body[: len(body) // 2]]
        else:
            self.send_header("transfer-encoding", "chunked")
            frames = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in reply.chunks]
            frames = [*frames, b"0\r\n\r\n"] if whole else frames[: len(frames) // 2]
        self.end_headers()
        for frame in frames:
            self.wfile.write(frame)

    def log_message(self, format: str, *args: Any) -> None:
        """Tests stay quiet."""
