from typing import TypeAlias, final

__all__ = ["Call", "Engine", "Inbox", "flush_fleets"]

# The seconds to connect, to read and to write.
_Timeouts: TypeAlias = tuple[float | None, float | None, float | None]

# The method, the URL, its path and query, the headers, the body or its start, and whether more of it follows.
_Request: TypeAlias = tuple[str, str, str, list[tuple[str, bytes]], bytes | None, bool, _Timeouts]

@final
class Engine:
    def __new__(cls, options: str) -> Engine: ...
    def start(self, request: _Request, inbox: Inbox | None, number: int) -> Call: ...

@final
class Call:
    """An event is a piece of the response's body, or a message in JSON."""

    def poll(self) -> bytes | str | None: ...
    def wait(self) -> bytes | str: ...
    def write(self, piece: bytes) -> None: ...
    def cancel(self) -> None: ...

@final
class Inbox:
    @staticmethod
    def open() -> tuple[Inbox, int]: ...
    def take(self) -> list[int]: ...

def flush_fleets() -> None: ...
