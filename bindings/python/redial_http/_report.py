"""What became of a call and of each of its attempts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from . import _native

Fate: TypeAlias = Literal["not-sent", "refused", "maybe-served", "served"]

# The attribute or extension in which a response or an error keeps its report, as JSON.
KEY = "redial_report"

# Longer than the chain of exceptions that any library wraps around ours.
_LONGEST_CHAIN = 16


class Latest:
    """A response's report as JSON, which is replaced if the body turns out to hold no answer."""

    text = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One request on the wire."""

    fate: Fate
    status: int | None = None
    cause: str | None = None
    """What went wrong, if the response is missing or incomplete."""
    held_ms: int
    """How long it waited at the gate."""
    took_ms: int
    wait_ms: int | None = None
    """The wait that followed, if it was retried."""
    wait_source: str | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """Every attempt of one call, and why it stopped."""

    ok: bool = True
    """Whether it is a success. For one that is streamed, that is final once its body has been read."""
    flaw: str | None = None
    """Why the body of a 200 holds no whole answer."""
    fate: Fate
    worst_fate: Fate
    """The most that the server may have done. After "not-sent" or "refused", calling again costs nothing twice."""
    stop: str
    attempts: tuple[Attempt, ...]
    retry_after_ms: int | None
    """How much longer the server wanted to be left alone."""


@dataclass(frozen=True, kw_only=True)
class Retry:
    """A retry that is about to be waited for. It prints as one line."""

    origin: str
    number: int
    allowed: int
    attempt: Attempt
    """The attempt that has just ended."""
    message: str

    def __str__(self) -> str:
        return self.message


def report(outcome: object) -> Report | None:
    """The report on a response or an exception, or on the one that an SDK's exception was made from."""
    for link in chain_of(outcome):
        for holder in (link, getattr(link, "response", None), getattr(link, "http_response", None)):
            if text := getattr(holder, KEY, None) or getattr(holder, "extensions", {}).get(KEY):
                fields = json.loads(str(text))
                return Report(**fields | {"attempts": tuple(Attempt(**attempt) for attempt in fields["attempts"])})
    return None


def stats() -> dict[str, Any]:
    """What this process's clients have done, and their `gates` as `redial status` has them."""
    counts: dict[str, Any] = json.loads(_native.stats())
    return counts


def chain_of(outcome: object) -> Iterator[object]:
    """Yields `outcome`, and then its chain of causes if it is an exception."""
    for _ in range(_LONGEST_CHAIN):
        yield outcome
        if not isinstance(outcome, BaseException):
            break
        outcome = outcome.__cause__ or outcome.__context__
