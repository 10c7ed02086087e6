"""A small read-only HTTP server, in a thread beside a service."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from stream_cp.errors import UserError
from stream_cp.ops.lifecycle import Lifecycle

JSON = "application/json"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
"""A page loads only from this server, and its scripts cannot turn a string into markup."""
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = HTTPStatus.OK


Routes = Mapping[str, Callable[[], Response]]


def health_routes(lifecycle: Lifecycle) -> Routes:
    def answer(ok: bool) -> Response:
        said = ": ".join(filter(None, (lifecycle.role, lifecycle.obstacle)))
        return Response(f"{said}\n".encode(), status=HTTPStatus.OK if ok else HTTPStatus.SERVICE_UNAVAILABLE)

    return {"/healthz": lambda: answer(lifecycle.healthy), "/readyz": lambda: answer(lifecycle.ready)}


@contextmanager
def serving(host: str, port: int, routes: Routes) -> Iterator[str]:
    """Gives the server's URL. Port 0 is any free one."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            # A client that hangs up is no fault of the service's.
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            self.wfile.write(self._begin().body)

        def do_HEAD(self) -> None:
            self._begin()

        def _begin(self) -> Response:
            route = routes.get(self.path.partition("?")[0])
            response = (
                route()
                if route
                else Response(f"try {' '.join(routes)}\n".encode(), status=HTTPStatus.NOT_FOUND)
            )
            self.send_response(response.status)
            self.send_header("Content-Type", response.content_type)
            self.send_header("Content-Length", str(len(response.body)))
            for name, value in HEADERS.items():
                self.send_header(name, value)
            self.end_headers()
            return response

        def log_message(self, format: str, *args: Any) -> None:
            """A probe every few seconds would drown the service's own log."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --http-port"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}/"
        finally:
            server.shutdown()
