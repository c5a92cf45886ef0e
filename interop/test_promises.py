"""The public names of the Python and Node packages. A list may gain a line, and never loses one."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import pytest
import redial_http

from kit.process import PEERS, output


def python_names():
    for name in {*redial_http.__all__, "Adapter"}:
        value = getattr(redial_http, name)
        if inspect.isfunction(value):
            yield f"{name}({', '.join(inspect.signature(value).parameters)})"
            continue
        yield name
        if dataclasses.is_dataclass(value) or name == "Options":
            yield from (f"{name}.{field}" for field in value.__annotations__)
        elif inspect.isclass(value):
            yield from (f"{name}.{member}" for member in vars(value) if not member.startswith("_"))


def node_names():
    """What the package exports, and what its types declare."""
    exports = output("node", "-p", "JSON.stringify(Object.keys(require('redial-http')))", cwd=PEERS)
    yield from (f"{name}()" for name in json.loads(exports))
    for line in (PEERS / "node_modules/redial-http/lib/index.d.ts").read_text().splitlines():
        if declared := re.match(r"export (\w+) (\w+)", line):
            yield declared[0].removeprefix("export ")
            owner = declared[2]
        elif member := re.match(r"  (\w+\??):", line):
            yield f"{owner}.{member[1]}"


@pytest.mark.parametrize(("language", "names"), [("python", python_names), ("node", node_names)])
def test_the_names_are_those_that_were_promised(language, names):
    pinned = set(Path(__file__).with_name("promises").joinpath(f"{language}.txt").read_text().splitlines())
    found = set(names())
    assert pinned - found == set(), "a program that uses these would break"
    assert found - pinned == set(), f"add these to promises/{language}.txt"
