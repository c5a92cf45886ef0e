"""Cold builds, beside the last release."""

import time
from pathlib import Path

from kit.process import ROOT, output
from measure import comparison


def build(folder: Path) -> str:
    release = (ROOT / ".ci/release").read_text().strip()
    output("git", "archive", "--prefix", "release/", "--output", folder / "release.tar", release, cwd=ROOT)
    output("tar", "--extract", "--file", "release.tar", cwd=folder)

    def seconds(source: Path, name: str, *options: str) -> float:
        output("cargo", "fetch", "--locked", cwd=source)
        start = time.monotonic()
        output("cargo", "build", "--locked", "--target-dir", folder / name, *options, cwd=source, timeout=3600)
        return time.monotonic() - start

    # The release's README begins with a release build.
    theirs = seconds(folder / "release", "theirs", "--release")
    demo, ours = seconds(ROOT, "demo", "--no-default-features"), seconds(ROOT, "ours", "--release")
    rows = [
        ("Seconds to build the README's demo", [(demo, theirs)], "at most 0.333"),
        ("Seconds for a release build", [(ours, theirs)], "at most 0.667"),
    ]
    return comparison(release, rows)
