"""An ASGI application that does what echo.js does."""

import json
from base64 import b64encode
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]

refused: set[str] = set()


async def app(scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Any]) -> None:
    async def answer(status: int, body: str, *headers: tuple[bytes, bytes]) -> None:
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body.encode()})

    pieces = [await receive()]
    while pieces[-1].get("more_body"):
        pieces.append(await receive())
    path = scope["path"]
    if path.startswith("/moved/"):
        await answer(307, "", (b"location", path.removeprefix("/moved").encode()))
    elif path.startswith("/refused/") and path not in refused:
        refused.add(path)
        await answer(429, "", (b"retry-after", b"0"))
    else:
        headers = [[name.decode(), value.decode()] for name, value in scope["headers"]]
        body = b64encode(b"".join(piece.get("body", b"") for piece in pieces)).decode()
        await answer(200, json.dumps({"method": scope["method"], "headers": headers, "body": body}))
