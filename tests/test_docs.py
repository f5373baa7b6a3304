"""The manual is true: its code runs, prints what the page shows, and its links lead somewhere."""

import importlib.util
import inspect
import operator
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autodiff as ad

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = ("autograd", "jax", "torch")
RUNNER = """
import linecache, sys
name, text = sys.argv[1], sys.stdin.read()
linecache.cache[name] = len(text), None, text.splitlines(True), name  # as a notebook does
exec(compile(text, name, "exec"))
"""


def blocks(text, kind):
    return list(re.finditer(rf"^```{kind}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))


def needs_absent_peer(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
    return any(name in PEERS and not importlib.util.find_spec(name) for name in imported)


def script(text):
    """The page's Python blocks, each on its own lines so that tracebacks point into the page."""
    source = ""
    for block in blocks(text, "python"):
        if not needs_absent_peer(block[1]):
            source += "\n" * (text.count("\n", 0, block.start(1)) - source.count("\n")) + block[1]
    return source


@pytest.mark.parametrize(
    "page", [page for page in PAGES if script(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_code_runs_and_prints_what_is_shown(page, tmp_path):
    text = page.read_text("utf-8")
    # A process per page, since pages register rules under the same names.
    run = subprocess.run(
        [sys.executable, "-c", RUNNER, page],
        input=script(text),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    for shown in blocks(text, "text output"):
        assert shown[1] in run.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_names(module, prefix=""):
    for name in module.__all__:
        if inspect.ismodule(member := getattr(module, name)):
            yield from public_names(member, f"{name}.")
        else:
            yield prefix + name


def test_the_api_page_has_every_public_name_with_its_signature():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))?` \|", page, re.MULTILINE))
    assert set(public_names(ad)) <= set(listed)
    for name, shown in listed.items():
        member = operator.attrgetter(name)(ad)
        if shown:
            parameters = inspect.signature(member).parameters.values()
            plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
            assert name + shown == name + str(inspect.Signature(plain))
