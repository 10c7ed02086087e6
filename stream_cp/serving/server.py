"""Runs an application on uvicorn, until its service stops."""

import gc
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from stream_cp.errors import UserError

MAX_CONNECTIONS = 1000
_CLOSING_SECONDS = 10


class _Server(uvicorn.Server):
    goes_on: Callable[[], bool]

    async def on_tick(self, counter: int) -> bool:
        """It is called ten times a second, and ends the server by returning True."""
        return await super().on_tick(counter) or not self.goes_on()


def listen(host: str, port: int) -> socket.socket:
    """Call it first, so that a port that is taken is reported before anything else has started."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2 * MAX_CONNECTIONS)
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --http-port"
        ) from error


def run(application: ASGIApp, listener: socket.socket, goes_on: Callable[[], bool]) -> None:
    config = uvicorn.Config(
        application,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = _Server(config)
    server.goes_on = goes_on
    # What exists by now lives as long as the process, and a request leaves little for the collector to find.
    gc.freeze()
    gc.set_threshold(20_000)
    server.run([listener])
