"""Wraps one client, or every client of the process, with redial."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from . import _wrap_httpx
from ._options import Options
from ._wrapped import Wrapping

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

_Client = TypeVar("_Client")
_Method = Callable[..., Any]
_Current = Callable[[], Wrapping | None]

_LIBRARIES = ("httpx", "httpx2", "requests")

_installed: Wrapping | None = None

# For each patched class: the method's name, the original method, and our replacement.
_patches: dict[type, tuple[str, _Method, _Method]] = {}


def wrap(client: _Client, **options: Unpack[Options]) -> _Client:
    """Has redial decide when this client sends, and when it sends again. Returns the same client.

    It takes a Client or AsyncClient of httpx or httpx2, or a requests.Session.
    """
    wrapping = Wrapping(options)
    for kind, name, over in _seams(filter(None, map(sys.modules.get, _LIBRARIES))):
        if isinstance(client, kind):
            setattr(client, name, partial(over(partial(_call_own, name), lambda: wrapping), client))
            return client
    raise TypeError(f"wrap takes a client of httpx or httpx2, or a requests.Session, and not {type(client).__name__}")


def install(**options: Unpack[Options]) -> AbstractContextManager[object]:
    """Does what `wrap` does for every such client of this process, until `uninstall` or the end of a `with`.

    A client that is wrapped, or has one of redial's transports, keeps its own options.
    """
    global _installed
    earlier, _installed = _installed, Wrapping(options)
    for kind, name, over in _seams(import_module(name) for name in _LIBRARIES if find_spec(name)):
        if kind not in _patches:
            own = getattr(kind, name)
            _patches[kind] = name, own, wraps(own)(over(own, lambda: _installed))
            setattr(kind, name, _patches[kind][2])
    undoing = ExitStack()
    undoing.callback(_go_back_to, earlier)
    return undoing


def uninstall() -> None:
    """Undoes `install`."""
    global _installed
    _installed = None
    for kind, (name, own, ours) in list(_patches.items()):
        # If another library has patched over ours, ours stays and just passes each call on.
        if vars(kind).get(name) is ours:
            setattr(kind, name, own)
            del _patches[kind]
    while _wrap_httpx.silenced_pools:
        pool, retries = _wrap_httpx.silenced_pools.popitem()
        pool._retries = retries


def _go_back_to(earlier: Wrapping | None) -> None:
    global _installed
    _installed = earlier
    if not earlier:
        uninstall()


def _seams(modules: Iterator[Any]) -> Iterator[tuple[type, str, Callable[[_Method, _Current], _Method]]]:
    """Yields each client class, the name of the method to patch, and the function that wraps it."""
    for module in modules:
        if module.__name__ == "requests":
            yield module.Session, "get_adapter", _over_session
        else:
            yield module.Client, "_send_single_request", _over_client
            yield module.AsyncClient, "_send_single_request", _over_async_client


def _call_own(name: str, client: object, argument: object) -> Any:
    """Calls the class's own method. It is looked up each time, since a mock may have replaced it."""
    return getattr(type(client), name)(client, argument)


def _over_client(own: _Method, current: _Current) -> _Method:
    def send(client: object, request: object) -> Any:
        wrapping = current()
        return _wrap_httpx.send(wrapping, own, client, request) if wrapping else own(client, request)

    return send


def _over_async_client(own: _Method, current: _Current) -> _Method:
    async def send(client: object, request: object) -> Any:
        wrapping = current()
        return await (_wrap_httpx.send_async(wrapping, own, client, request) if wrapping else own(client, request))

    return send


def _over_session(own: _Method, current: _Current) -> _Method:
    from ._wrap_requests import stand_in_for

    def get_adapter(session: object, url: str) -> Any:
        adapter, wrapping = own(session, url), current()
        # Only the session's `send` gets the stand-in. Other callers expect the real adapter.
        is_sending = sys._getframe(1).f_code.co_name == "send"
        return stand_in_for(adapter, wrapping) if wrapping and is_sending else adapter

    return get_adapter
