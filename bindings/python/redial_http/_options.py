"""The options of `wrap` and `install`, and of a transport or an adapter."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, TypeAlias, TypedDict

from . import _native
from ._report import Retry

USE_WRAP = "redial_http.wrap(client) works with all of a client's settings"

Time: TypeAlias = float | str | timedelta
OnRetry: TypeAlias = Callable[[Retry], object]


class Options(TypedDict, total=False):
    """An option named like a flag does what the flag does. A time is seconds, a timedelta, or text like "2m"."""

    policy: str | None
    """What the API's answers mean, such as "openai". By default it is chosen by the host."""
    config: str | os.PathLike[str] | None
    """A redial.toml."""
    rate: str | Sequence[str] | None
    """Never send more than this to one API with one key, such as "3/s"."""
    token_rate: str | Sequence[str] | None
    rate_by: Literal["account", "origin"] | None
    """Whether each credential has the rates to itself, as is the default, or all at an origin share them."""
    gate_by: str | Sequence[str] | None
    """Gives each value of "path:N", "json:FIELD", "header:NAME" or "query:NAME" a gate of its own."""
    retries: int | None
    retry_max_wait: Time | None
    retry_max_hint: Time | None
    retry_budget: Time | None
    """No retry starts later than this after the first attempt."""
    resend: Literal["never", "idempotent", "always"] | None
    timeout: Time | None
    """A limit on each attempt, body included, beside the client's own timeouts."""
    no_gate: bool | None
    concurrency: int | None
    """The most requests in flight at once."""
    fleet: str | None
    """Shares pauses, limits and rates with other processes: "local", or a redis:// URL."""
    system_proxy: bool | None
    """Whether to follow HTTPS_PROXY and its like, as is the default."""
    root_certificates: str | os.PathLike[str] | None
    """A PEM file of certificates to trust as well as the system's."""
    replay: str | os.PathLike[str] | None
    """A folder of answers. When the script is run again, a request that was answered is not sent."""
    replay_age: Time | None
    """How long those answers count. By default they never expire."""
    price: str | None
    """Dollars for a million tokens in and out, such as "0.15/0.60"."""
    max_tokens: int | None
    """No call is sent that could take the job past this. With `replay`, all its runs count."""
    max_cost: float | None
    """The same in dollars."""
    on_retry: OnRetry | None
    """Is called before the wait of each retry, in the caller's thread or task. An exception ends the call."""


def engine_for(options: Mapping[str, object], **of_library: object) -> _native.Engine:
    """`of_library` are the host library's own settings, under the engine's names for them."""
    for name, value in options.items():
        if name not in Options.__optional_keys__:
            raise TypeError(f"there is no option named {name!r}; choose from {', '.join(Options.__annotations__)}")
        if name == "on_retry" and not (value is None or callable(value)):
            raise TypeError("on_retry must be a function")
    fields = [
        f'"{name}": {_as_json(name, value)}' for name, value in {**options, **of_library}.items() if name != "on_retry"
    ]
    return _native.Engine("{" + ", ".join(fields) + "}")


def _as_json(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    try:
        return json.dumps(value, default=os.fspath, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"{name} cannot be this {type(value).__name__}") from None
