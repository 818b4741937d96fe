"""The scripts in launch/, as far as they go without a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, finish, start_python

# Each of these names then fails to import.
_BARE_MACHINE = "import sys; sys.modules |= dict.fromkeys(('tensorflow', 'tensorflow_datasets', 'clu', 'av', 'flask'))"


def run(script, *arguments, **environment):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | environment
    return subprocess.run([script, *arguments], env=environment, capture_output=True, text=True, timeout=120)


def test_the_gpu_evidence_refuses_a_cpu():
    result = run(ROOT / "launch/gpu_evidence.sh", JAX_PLATFORMS="cpu")
    assert result.returncode == 2 and "finds no GPU" in result.stderr and not result.stdout


def test_the_gpu_evidence_takes_one_card_and_the_stand_in_for_ml_collections(tmp_path):
    python = tmp_path / "python3"
    python.write_text(
        '#!/bin/sh\ncase "$2" in *ml_collections) exit 1;; esac\necho "$CUDA_VISIBLE_DEVICES $PYTHONPATH"'
    )
    python.chmod(0o755)
    result = run(
        ROOT / "launch/gpu_evidence.sh",
        PATH=f"{tmp_path}:{os.environ['PATH']}",
        CUDA_VISIBLE_DEVICES="3,4",
        PYTHONPATH="",
    )
    seen = {line for line in result.stdout.splitlines() if not line.startswith("==")}
    assert result.returncode == 0 and seen == {f"3 {ROOT}/benchmarks/stand_ins"}


def test_the_papers_configs_are_the_same_on_a_machine_without_ml_collections_or_tensorflow():
    from psjax.recipes.config_files import load_config

    names = "jta_dg:released", "msuda_market", "demo", "demo_reid", "adapt_cameras"
    program = (
        f"{_BARE_MACHINE}; import benchmarks.agreement; from psjax.recipes.config_files import load_config;"
        f"configs = [load_config(name, dict(seed='3')).to_dict() for name in {names}];"
        "import json; print(json.dumps(configs, sort_keys=True))"
    )
    printed = finish(start_python("-c", program, PYTHONPATH=f"{ROOT}/benchmarks/stand_ins:{ROOT}"))
    expected = [load_config(name, {"seed": "3"}).to_dict() for name in names]
    assert printed.splitlines()[-1] == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize(
    ("extras", "installed"),
    [("cuda12 compare", "pip"), ("v100 cuda13", "pip"), ("compare", "nvidia_cudnn_cu12-9.dist-info")],
)
def test_setup_refuses_two_generations_of_cuda(tmp_path, extras, installed):
    shutil.copytree(ROOT / "launch", tmp_path / "launch")
    (tmp_path / ".venv/lib/python3/site-packages" / installed).mkdir(parents=True)
    (tmp_path / ".venv/bin/pip").mkdir(parents=True)
    result = run(tmp_path / "launch/setup.sh", *extras.split())
    assert result.returncode == 2 and "overwrite each other" in result.stderr


@pytest.mark.parametrize(
    ("working", "chosen"), [("3.13 3.12 3", "3.13"), ("3.12 3", "3.12"), ("_hidden 3", "_hidden"), ("", None)]
)
def test_setup_takes_the_newest_python_that_works(tmp_path, working, chosen):
    shutil.copytree(ROOT / "launch", tmp_path / "launch")
    for version in ("3.13", "3.12", "3", "3.11", "_hidden"):
        works = f'[ "$1" = -c ] || {{ echo {version}; exit 7; }}'  # it stops where it would make .venv
        python = tmp_path / f"python{version}"
        python.write_text(f"#!/bin/sh\n{works if version in working.split() else 'exit 127'}")
        python.chmod(0o755)
    (tmp_path / "pyenv").write_text(f'#!/bin/sh\n[ "$3" = python3.12 ] && echo {tmp_path}/python_hidden')
    (tmp_path / "pyenv").chmod(0o755)
    result = run(tmp_path / "launch/setup.sh", PATH=f"{tmp_path}:{os.environ['PATH']}", PYTHON="")
    assert (result.returncode, result.stdout) == ((7, f"{chosen}\n") if chosen else (2, ""))


def test_no_extra_is_named_like_a_version():
    """pip 24 then compares every other extra's name with it as a version, and crashes."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert "volta" in extras and not any(re.match(r"v?\d", name) for name in extras)
