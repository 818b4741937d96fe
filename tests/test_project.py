"""The layering, the notebooks and the docs."""

import ast
import importlib
import re
import shutil
import sys

import nbclient
import nbformat
import pytest

from psjax.evaluation.showing import records_to_show
from psjax.runs.config import read_config, write_config
from tests.support.helpers import ROOT, finish, start_python

# A module may import from its own layer and those before it.
FOLDERS = (
    *("runtime", "ops", "clustering", "networks", "runs", "models", "evaluation", "recipes"),
    *("index", "matching", "reports", "inference", "training"),
)
LAYERS = [("input_pipeline", "psjax.defaults"), *((f"psjax.{name}",) for name in FOLDERS), ("psjax",)]
SOURCE = [*ROOT.glob("psjax/**/*.py"), *ROOT.glob("input_pipeline/**/*.py")]
TESTS = list(ROOT.glob("tests/**/*.py"))


def layer_of(module):
    return next((i for i, names in enumerate(LAYERS) for name in names if f"{module}.".startswith(f"{name}.")), -1)


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_from_those_below():
    for file in SOURCE:
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for name in imported_by(file):
            assert layer_of(name) <= layer_of(module), f"{module} imports {name}"
            assert not (module.startswith("input_pipeline") and name.startswith("psjax")), module


def test_ops_touch_no_file_and_no_setting():
    for file in ROOT.glob("psjax/ops/**/*.py"):
        for name in imported_by(file):
            assert not re.match(r"(os|pathlib|input_pipeline\.common\.cache|psjax\.runtime\.compiling)\b", name), file


def test_the_packages_hold_only_their_layers_and_entry_points():
    assert {path.stem for path in ROOT.glob("psjax/[a-z]*")} == {"cli", "main", "defaults", *FOLDERS}
    test_folders = {path.parent.name for path in ROOT.glob("tests/*/__init__.py")}
    assert test_folders <= {"input_pipeline", "support", *FOLDERS}


def test_a_folder_holds_few_modules_and_no_two_that_differ_by_a_plural():
    for folder in {file.parent for file in (*SOURCE, *TESTS, *ROOT.glob("benchmarks/**/*.py"))}:
        modules = {file.stem for file in folder.glob("[a-z]*.py")}
        assert len(modules) <= (18 if folder.name in ("commands", "benchmarks") else 15), folder  # one for each command
        names = modules | {file.parent.name for file in folder.glob("*/__init__.py")}
        assert not names & {f"{name}s" for name in names}, folder


def test_no_test_imports_another_or_a_benchmark():
    for file in TESTS:
        if not file.match("released/write_*.py"):  # those run in a checkout of their release
            for name in imported_by(file):
                assert not re.match(r"benchmarks|tests\.(?!support)", name), f"{file} imports {name}"


@pytest.mark.parametrize(("name", "recipe"), [("person_search", "search"), ("reid", "reid")])
def test_notebooks_are_stored_clean_and_run_without_data_eval(request, world, tmp_path, monkeypatch, name, recipe):
    run = shutil.copytree(request.getfixturevalue(f"{recipe}_run"), tmp_path / "run")
    config = read_config(run)
    write_config(run, config | {"data": config["data"] | {"eval": ""}})
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PSJAX_RUN", str(run))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    nbclient.execute(notebook, cwd=str(world))
    assert (
        sum("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])) >= 3
    )


def test_a_notebook_shows_unlabelled_footage_without_scores(in_world):
    _, records, has_labels = records_to_show(
        {"data": {"eval": "", "target": "footage:fog_scenes/videos", "train": "jta:scenes"}}
    )
    assert len({scene.path for scene in records.scenes}) == 3 and not has_labels


def test_the_docs_name_only_files_and_functions_that_exist():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```", "", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        for file, name in re.findall(r"`([\w/]+)\.py: (\w+)`", page.read_text()):
            package = "" if file.startswith("input_pipeline") else "psjax."
            assert hasattr(importlib.import_module(package + file.replace("/", ".")), name), f"{page.name}: {name}"


@pytest.mark.skipif(sys.platform != "linux", reason="the setting is glibc's")
@pytest.mark.parametrize(
    ("given", "seen"),
    [
        ("", "glibc.malloc.hugetlb=1"),
        ("glibc.malloc.arena_max=2", "glibc.malloc.arena_max=2:glibc.malloc.hugetlb=1"),
        ("glibc.malloc.hugetlb=0", "glibc.malloc.hugetlb=0"),
    ],
)
def test_a_command_restarts_once_with_huge_pages_and_its_arguments(tmp_path, given, seen):
    script = tmp_path / "command.py"
    script.write_text(
        "import os, sys, psjax.cli.process\n"
        "psjax.cli.process.restart_with_huge_pages()\n"
        "print(os.environ['GLIBC_TUNABLES'], sys.argv[1:])"
    )
    assert finish(start_python(script, "two words", GLIBC_TUNABLES=given)) == f"{seen} ['two words']\n"
