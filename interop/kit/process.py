"""Processes that end with their `with` block, and what they use."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PEERS = ROOT / "interop/peers"
DEBIAN = ROOT / "target/tools/debian"
RELEASE = ROOT / "target/release"
REDIAL = str(RELEASE / "redial")

Process = subprocess.Popen[str]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def keep_to_loopback() -> None:
    """Leaves no key, proxy or default address that could lead a client off this machine."""
    for name in list(os.environ):
        if name.upper().startswith(("ZENROWS_", "REDIAL_", "AWS_", "OPENAI_", "ANTHROPIC_")) or name.upper().endswith(
            "_PROXY"
        ):
            del os.environ[name]
    os.environ["ZENROWS_API_BASE"] = os.environ["ZENROWS_SCRAPER_BASE_URL"] = "http://127.0.0.1:9/"
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def eventually(what: str, holds: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting until {what}")
        time.sleep(0.02)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def environment(program: object, extra: dict[str, str] | None) -> dict[str, str]:
    """Debian's programs, and no others, get the libraries that were unpacked with them."""
    unpacked = Path(shutil.which(str(program)) or "/").is_relative_to(DEBIAN)
    libraries = (
        {"LD_LIBRARY_PATH": ":".join(map(str, [*DEBIAN.glob("lib/*-gnu"), *DEBIAN.glob("usr/lib/*-gnu")]))}
        if unpacked
        else {}
    )
    return os.environ | libraries | (extra or {})


@contextmanager
def running(
    *command: object, port: int | None = None, env: dict[str, str] | None = None, **options: Any
) -> Iterator[Process]:
    options = {"stdout": subprocess.DEVNULL, "stdin": subprocess.DEVNULL, **options}
    process = subprocess.Popen([str(part) for part in command], env=environment(command[0], env), text=True, **options)
    try:
        if port:
            eventually(f"{command[0]} listens", lambda: listens(port))
        yield process
    finally:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def run(*command: object, env: dict[str, str] | None = None, **options: Any) -> subprocess.CompletedProcess[str]:
    options = {"capture_output": "stdout" not in options, "timeout": 600, **options}
    return subprocess.run(
        [str(part) for part in command], env=environment(command[0], env), text=True, check=False, **options
    )


def output(*command: object, **options: Any) -> str:
    result = run(*command, **options)
    if result.returncode:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}: {result.stderr}")
    return result.stdout


def memory_mib(process: Process, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds(process: Process) -> float:
    """With that of its workers."""
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    stats = (Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split() for pid in [process.pid, *workers])
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def open_files(process: Process) -> int:
    return len(os.listdir(f"/proc/{process.pid}/fd"))
