"""What a user's function's fingerprint depends on, and what it ignores."""

import importlib.util
import linecache
import sys
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pytest
from toy_study import build_toy_study, z_posterior

from dpzoo.sim.fingerprints import describe_function

SOURCE = """
from pathlib import Path
from statistics import fmean

SCALE = 1
TABLE = Path(__file__).parent / "table.csv"

class Tools:
    weights = [1, 2]

    @staticmethod
    def shrink(x):
        return x / 2

def fit(data, seed):
    return fmean(Tools.shrink(data), Tools.weights) * SCALE, TABLE
"""


@pytest.fixture
def load_module(tmp_path, monkeypatch):
    directory_numbers = count()

    def load_source(source, directory="project"):
        file = tmp_path / str(next(directory_numbers)) / directory / "user_code.py"
        file.parent.mkdir(parents=True)
        file.write_text(source)
        spec = importlib.util.spec_from_file_location("user_code", file)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "user_code", module)
        spec.loader.exec_module(module)
        return module

    return load_source


def get_fingerprint(function):
    return describe_function(function)["version"]


def test_fingerprint_ignores_docstrings_layout_and_location(load_module):
    expected = get_fingerprint(load_module(SOURCE).fit)
    documented = SOURCE.replace("seed):", 'seed: int):\n    """Doc."""\n    # comment')
    documented = documented.replace("Tools:", 'Tools:\n    """Doc."""').replace("x / 2", "(x/2)")
    assert get_fingerprint(load_module(documented).fit) == expected
    assert get_fingerprint(load_module(SOURCE, ".local/lib/site-packages").fit) == expected


@pytest.mark.parametrize(
    "edit", [("x / 2", "x / 3"), ("[1, 2]", "[1, 3]"), ("SCALE = 1", "SCALE = 2"), ("* S", "+ S")]
)
def test_fingerprint_changes_with_function_or_its_references(load_module, edit):
    original = get_fingerprint(load_module(SOURCE).fit)
    assert get_fingerprint(load_module(SOURCE.replace(*edit)).fit) != original


def test_fingerprint_ignores_file_edited_after_import(load_module, tmp_path):
    edited_source = SOURCE.replace("x / 2", "x / 30")
    edited = get_fingerprint(load_module(edited_source).fit)
    module = load_module(SOURCE)
    (tmp_path / "1/project/user_code.py").write_text(edited_source)
    assert get_fingerprint(module.fit) != edited


def test_fingerprint_distinguishes_lambdas_on_one_line(load_module):
    module = load_module("a, b, c = lambda x: x + 1, lambda x: x + 2, lambda x: (x+1)")
    assert get_fingerprint(module.a) == get_fingerprint(module.c) != get_fingerprint(module.b)


@pytest.mark.parametrize("is_notebook_cell", [True, False])
def test_fingerprint_works_without_source_file(is_notebook_cell, monkeypatch):
    def compute_fingerprint(source, scale=1):
        if is_notebook_cell:
            entry = len(source), None, source.splitlines(keepends=True), "<cell>"
            monkeypatch.setitem(linecache.cache, "<cell>", entry)
        namespace = {"__name__": "__main__", "SCALE": scale}
        exec(compile(source, "<cell>", "exec"), namespace)
        return get_fingerprint(namespace["fit"])

    source = "def half(x):\n  return x / 2\ndef fit(data, seed):\n  return half(data) * SCALE"
    documented = "# comment\n" + source.replace("seed):", "seed):\n  'Doc.'")
    assert compute_fingerprint(source) == compute_fingerprint(documented)
    scales = [1, 2, [1], np.ones(3), np.zeros(3), pd.Series([1]), pd.Series([2])]
    fingerprints = [compute_fingerprint(source, scale) for scale in scales]
    fingerprints.append(compute_fingerprint(source.replace("/ 2", "/ 3")))
    assert len(set(fingerprints)) == len(fingerprints)
    assert compute_fingerprint(source + "\nfit.version = 'a'") == "a"


def test_functions_with_equal_fingerprints_have_distinct_storage_keys():
    first, second = (partial(z_posterior, widen=k) for k in (1, 2))
    first.version = second.version = "1"
    study = build_toy_study(methods={"first": first, "second": second})
    assert len({study.compute_cell_key(study.scenarios[0], name) for name in study.methods}) == 2
