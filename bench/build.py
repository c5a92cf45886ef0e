"""A cold build of the README's demo, beside the last release."""

import time
from pathlib import Path

from kit.process import ROOT, output
from measure import comparison


def build(folder: Path) -> str:
    release = (ROOT / ".ci/release").read_text().strip()
    output("git", "archive", "--prefix", "release/", "--output", folder / "release.tar", release, cwd=ROOT)
    output("tar", "--extract", "--file", "release.tar", cwd=folder)

    def seconds(source: Path, name: str) -> float:
        output("cargo", "fetch", "--locked", cwd=source)
        start = time.monotonic()
        build = ["cargo", "build", "--locked", "--no-default-features", "--target-dir", folder / name]
        output(*build, cwd=source, timeout=3600)
        return time.monotonic() - start

    runs = [(seconds(ROOT, "ours"), seconds(folder / "release", "theirs"))]
    return comparison(release, [("Seconds to build the README's demo", runs, "at most 1")])
