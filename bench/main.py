"""Runs parts of the benchmark, and puts each one's table between its markers in docs/figures.md."""

import argparse
import re
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import bindings
import build
import clients
import files
import gate
import gateway
import harvest
import limiters
import servers
import vendors
from kit.process import ROOT, keep_to_loopback

PARTS = {
    "workloads": gate.workloads,
    "limiters": limiters.limiters,
    "vendors": vendors.vendors,
    "fleet": gate.fleet,
    "library": clients.library,
    "bindings": bindings.bindings,
    "replay": bindings.replay,
    "bulk": clients.bulk,
    "send": files.send,
    "downloads": files.downloads,
    "markdown": clients.markdown,
    "sparql": harvest.sparql,
    "dump": harvest.dump,
    "mcp": servers.mcp,
    "proxy": servers.proxy,
}

# These run only when they are named. The sweep changes only with the gate, the gateway is a large
# install, and each of the others takes several minutes.
SLOW_PARTS = {"sweep": gate.sweep, "million": clients.million, "build": build.build, "gateway": gateway.gateway}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run")
    parts = PARTS | SLOW_PARTS
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    keep_to_loopback()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    page = ROOT / "docs/figures.md"
    for name in names:
        with TemporaryDirectory() as folder:
            result = parts[name](Path(folder))
        print(f"\n{result}", flush=True)
        before, _, after = re.split(f"<!-- /?{name} -->", page.read_text())
        page.write_text(f"{before}<!-- {name} -->\n\n{result}\n\n<!-- /{name} -->{after}")


if __name__ == "__main__":
    main()
