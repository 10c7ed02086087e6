"""The HTTP servers that `serve` is measured against. All run on the same uvicorn, with the same settings.

python -m benchmarks.http_peers NAME PORT
"""

import asyncio
import sys

from fastapi import FastAPI
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Route

from benchmarks.contenders import fixed_answer, mapie_messages
from stream_cp.serving import server

NAMES = [f"f{column}" for column in range(64)]


class Event(BaseModel):
    id: str
    features: dict[str, float]


def fastapi_by_request():
    app, messages = FastAPI(), mapie_messages(NAMES)

    @app.post("/v1/predict")
    async def predict(event: Event):
        return next(messages([vars(event)]))

    return app


def fastapi_in_batches():
    """It batches the requests that are waiting, as `serve` does."""
    app, messages, waiting = FastAPI(), mapie_messages(NAMES), []

    def score():
        events, answers = zip(*waiting, strict=True)
        waiting.clear()
        for answer, message in zip(answers, messages(events), strict=True):
            answer.set_result(message)

    @app.post("/v1/predict")
    async def predict(event: Event):
        loop = asyncio.get_running_loop()
        if not waiting:
            loop.call_soon(score)
        waiting.append((vars(event), answer := loop.create_future()))
        return await answer

    return app


class Fixed:
    """It takes the body without parsing it, and sends a prediction that was made once."""

    def __init__(self):
        event = b'{"id":"e","features":{%s}}' % b",".join(b'"%s":0' % name.encode() for name in NAMES)
        [self.body] = fixed_answer(NAMES, 10)([event])
        self.headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(self.body))]

    async def __call__(self, scope, receive, send):
        await receive()
        await send({"type": "http.response.start", "status": 200, "headers": self.headers})
        await send({"type": "http.response.body", "body": self.body})


SERVERS = {
    "fastapi": fastapi_by_request,
    "fastapi-batches": fastapi_in_batches,
    "fixed-reply": lambda: Starlette(routes=[Route("/v1/predict", Fixed(), methods=["POST"])]),
}

if __name__ == "__main__":
    application = SERVERS[sys.argv[1]]()
    server.run(application, server.listen("127.0.0.1", int(sys.argv[2])), lambda: True)
