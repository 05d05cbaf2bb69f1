"""Oversized studies are rejected, and stored data is never executed as code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toy_study
from toy_study import build_toy_study, run_toy_study

import dpzoo as dz

STORED = Path(__file__).parents[1] / "stored/format1"
CODE = "open('marker', 'w')"


@pytest.mark.parametrize(
    ("sizes", "pattern"),
    [(list(range(2, 1003)), "1,001,000,000 fits"), (list(range(99_980, 100_000)), "observations")],
)
def test_oversized_study_is_rejected_before_writing(sizes, pattern, tmp_path):
    study = dz.Study(
        model="normal_location",
        data={"n": sizes, "mean": 0, "tau": 1, "se": 1},
        methods={"normal": {"effects": "normal"}},
        replicates=1_000_000,
    )
    with pytest.raises(dz.InputError, match=f"{pattern}.* the limit is"):
        run_toy_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"generator": "planted.generator"},
        {"generator": {"function": "planted.generator", "version": "1"}},
        {"model": "planted"},
        {"methods": {"normal": "planted:method"}},
        {"methods": {"normal": {"function": "planted.method"}}},
        {"methods": {"normal": {"effects": "normal", "engine": "planted"}}},
        {"methods": {"normal": {"effects": "normal", "priors": {"tau": f"halfnormal({CODE})"}}}},
        {"methods": {"normal": {"effects": "dp", "alpha": CODE}}},
        {"methods": {"normal": {"effects": "dp", "truncation": CODE}}},
    ],
)
def test_code_named_in_study_record_is_rejected(change, tmp_path, monkeypatch):
    directory = shutil.copytree(STORED, tmp_path / "study")
    (directory / "planted.py").write_text(CODE)
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    record = json.loads((directory / "study.json").read_text())
    record["study"] |= change
    (directory / "study.json").write_text(json.dumps(record))
    with pytest.raises(dz.InputError):
        dz.replay(directory, 0)
    with pytest.raises(dz.InputError):
        run_toy_study(record["study"])
    assert not (directory / "marker").exists()


def test_workers_import_nothing_from_working_directory(tmp_path):
    for module in ("loky", "multiprocessing", "argparse", "numpy"):
        (tmp_path / f"{module}.py").write_text(CODE)
    call = f"toy_study.{run_toy_study.__name__}(toy_study.{build_toy_study.__name__}(), workers=2)"
    script = f"import sys; del sys.path[0]; import toy_study; {call}"
    environment = os.environ | {"PYTHONPATH": str(Path(toy_study.__file__).parent)}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, timeout=120
    )
    assert not (tmp_path / "marker").exists()
    assert process.returncode == 0
