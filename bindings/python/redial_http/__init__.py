"""Calls metered and rate-limited HTTP APIs without losing calls or paying twice.

import redial_http
redial_http.install(rate="3/s")
"""

import atexit
from typing import TYPE_CHECKING

from . import _native
from ._httpx import AsyncTransport, Transport
from ._install import install, uninstall, wrap
from ._options import Options
from ._report import Attempt, Fate, Report, Retry, report, stats

__all__ = [
    "AsyncTransport",
    "Attempt",
    "Fate",
    "Options",
    "Report",
    "Retry",
    "Transport",
    "install",
    "report",
    "stats",
    "uninstall",
    "wrap",
]

if TYPE_CHECKING:
    from ._requests import Adapter as Adapter
else:

    def __getattr__(name: str) -> object:
        """requests is imported only by those who use it."""
        if name != "Adapter":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._requests import Adapter

        return Adapter


atexit.register(_native.flush_fleets)
