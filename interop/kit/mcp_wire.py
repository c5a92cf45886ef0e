"""Raw requests that stay open until their socket is closed."""

import json
import socket

SCRAPE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "scrape", "arguments": {"url": "http://site.test/"}},
}
CANCEL = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
HEADERS = {
    "accept": "application/json, text/event-stream",
    "content-type": "application/json",
    "authorization": "Bearer the-key",
}


def post(port: int, message: object, session: object = "one") -> socket.socket:
    body = json.dumps(message)
    headers = HEADERS | {
        "host": "localhost",
        "mcp-session-id": session,
        "content-length": len(body),
        "connection": "close",
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
    return connection
