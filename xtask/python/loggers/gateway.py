"""What stands between a job and a team's MLflow: an HTTPS front, and a proxy."""

import select
import socket
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from certificates import Certificate
from servers import DIRECT


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""


@contextmanager
def serve(handler: type[Quiet], context: ssl.SSLContext | None = None) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def gateway(
    upstream: str,
    certificate: Certificate,
    token: str | None = None,
    clients: Certificate | None = None,
) -> Iterator[str]:
    """Serves HTTPS, to those who have the `token` and a certificate issued by `clients`."""

    class Forward(Quiet):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            status, answer = 401, b"{}"
            if token is None or self.headers.get("Authorization") == f"Bearer {token}":
                headers = {"Content-Type": self.headers.get("Content-Type", "")}
                try:
                    reply = DIRECT.open(urllib.request.Request(upstream + self.path, body, headers))
                except urllib.error.HTTPError as refusal:
                    reply = refusal
                status, answer = reply.status, reply.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.path, certificate.key)
    if clients:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients.path)
    with serve(Forward, context) as address:
        yield address


@contextmanager
def tunnel(upstream: str) -> Iterator[tuple[str, list[str]]]:
    """A proxy that leads only to `upstream`. Gives its address and the targets asked of it."""
    targets: list[str] = []

    class Connect(Quiet):
        def do_CONNECT(self) -> None:
            targets.append(self.path)
            with socket.create_connection(("127.0.0.1", urlsplit(upstream).port or 0)) as server:
                self.send_response(200)
                self.end_headers()
                peer = {self.connection: server, server: self.connection}
                with suppress(ConnectionError):
                    while True:
                        ready = select.select(list(peer), [], [])[0][0]
                        if not (data := ready.recv(65536)):
                            return
                        peer[ready].sendall(data)

    with serve(Connect) as address:
        yield address, targets
