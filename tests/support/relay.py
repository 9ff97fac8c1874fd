"""A TCP relay in front of PostgreSQL, on loopback. It counts round trips, and fails in the ways that networks do."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._server = urlsplit(url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        login = "".join(self._server.netloc.rpartition("@")[:2])
        self.url = self._server._replace(netloc=f"{login}127.0.0.1:{self._listener.getsockname()[1]}").geturl()
        self.round_trips = 0
        self.down = False
        self.lose_answer_to = None
        """Once: a request with these bytes reaches the server, and its connection is cut when the answer comes."""
        self._sockets, self._silent = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.down:
                    client.close()
                    continue
                server = socket.create_connection((self._server.hostname, self._server.port or 5432))
                self._sockets += [client, server]
                state = {"answered": True, "doomed": False}
                for source, sink in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = (source, sink, source is client, state)
                    threading.Thread(target=self._forward, args=arguments, daemon=True).start()

    def _forward(self, source, sink, from_client, state):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if from_client and self.lose_answer_to and self.lose_answer_to in data:
                    self.lose_answer_to, state["doomed"] = None, True
                if state["doomed"] and not from_client:
                    break
                self.round_trips += from_client and state["answered"]
                state["answered"] = not from_client
                if source not in self._silent:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def go_silent(self):
        """The open connections still acknowledge, and pass nothing on. New ones work."""
        self._silent = set(self._sockets)

    def cut(self):
        """As a server that stops. Set `down` to False to start it again."""
        self.down = True
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for each in (self._listener, *self._sockets):
            each.close()
