"""The harness's public functions convert their arguments, or raise an InputError naming one."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from toy_study import build_toy_study, run_toy_study

import dpzoo as dz

TOML = """model = "normal_location"
data = { n = 5, mean = 0, tau = 1, se = 1 }
methods.dl.estimator = "dl"
"""


def find_sample_size(study=None, **options):
    return dz.sample_size(study or build_toy_study(), **{"workers": 1, "progress": False} | options)


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda: run_toy_study(None), "study"),
        (lambda: run_toy_study({1: 2}), "study"),
        (lambda: run_toy_study(build_toy_study(), 5), "out"),
        (lambda: run_toy_study(build_toy_study(), __file__), "out"),
        (lambda: run_toy_study(build_toy_study(), workers="2"), "workers"),
        (lambda: run_toy_study(build_toy_study(), workers=1.5), "workers"),
        (lambda: run_toy_study(build_toy_study(), patience=None), "patience"),
        (lambda: run_toy_study(build_toy_study(), workers=None, client=5), "client"),
        (
            lambda: run_toy_study(
                build_toy_study(generator=lambda rng, n, shift: (0, {"mean": "a"}))
            ),
            "truth for mean",
        ),
        (
            lambda: run_toy_study(build_toy_study(generator=lambda rng, n, shift: (0, {1: 0}))),
            "truth",
        ),
        (lambda: find_sample_size([1]), "study"),
        (lambda: find_sample_size(power="0.8"), "power"),
        (lambda: find_sample_size(power=[0.8, 0.9]), "power"),
        (lambda: find_sample_size(min_n=None), "min_n"),
        (lambda: find_sample_size(max_n=10.5), "max_n"),
        (lambda: dz.replay(3, 0), "study"),
        (lambda: dz.replay(build_toy_study(), "0", {"n": 5}), "replicate"),
        (lambda: dz.replay(build_toy_study(), 0, "n=5"), "where"),
        (lambda: dz.replay(build_toy_study(), 0, {"n": 5}, methods=1), "methods"),
        (lambda: dz.read_study(None), "source"),
        (lambda: dz.read_study(io.BytesIO(b"\xff")), "source"),
        (lambda: dz.open_results(None), "folder"),
        (lambda: dz.Study({"model": "one_arm"}), "keywords"),
        (lambda: build_toy_study().apply_overrides(data=[1]), "data"),
        (lambda: build_toy_study().apply_overrides(priors=1), "priors"),
        (lambda: dz.Estimate(None, 0, 1), "value"),
        (lambda: dz.Estimate(0, {}, 1), "lower"),
        (lambda: dz.Estimate(0, 0, "high"), "upper"),
        (lambda: dz.Estimate(0, 0, 1, df=None), "df"),
        (lambda: dz.Probability("0.5"), "value"),
        (lambda: dz.Probability([0.1, 0.2]), "value"),
        (lambda: dz.Probability(2), "value"),
    ],
)
def test_error_names_invalid_argument(call, parameter):
    with pytest.raises(dz.InputError, match=parameter):
        call()


@pytest.mark.parametrize(
    "value",
    [object(), {1: 2}, {"a": object()}, [object()], [[1], 2], {3}, b"a", max, pd.DataFrame([1])],
    ids=lambda value: type(value).__name__,
)
def test_invalid_config_values_raise_only_input_error(value):
    study = dz.read_study(io.StringIO(TOML)).replace(methods={"dp": {"effects": "dp"}})
    keys = [*type(study.settings).model_fields]
    changes = [{key: value} for key in keys] + [{"data": study.settings.data | {"n": value}}]
    method_keys = ("effects", "estimator", "priors", "alpha", "truncation", "fixed")
    changes += [{"methods": {"dp": {"effects": "dp", key: value}}} for key in method_keys]
    changes += [{"methods": {"dp": value}}, {"priors": {"tau": value}}]
    for change in changes:
        with pytest.raises(dz.InputError):
            run_toy_study(study.replace(**change))


@pytest.mark.parametrize("file", [io.StringIO(TOML), io.BytesIO(TOML.encode("utf-8-sig"))])
def test_read_study_accepts_file_object(file):
    assert list(dz.read_study(file).methods) == ["dl"]


@pytest.mark.parametrize("library", [pd, pl])
def test_series_and_frames_expand_to_scenarios(library):
    expected = [scenario.key for scenario in build_toy_study().scenarios]
    from_series = build_toy_study(data={"n": library.Series([5, 20]), "shift": 0.5})
    from_frame = build_toy_study(data={"shift": 0.5}, cases=library.DataFrame({"n": [5, 20]}))
    for study in (from_series, from_frame):
        assert [scenario.key for scenario in study.scenarios] == expected


def test_numpy_and_pandas_arguments_are_accepted():
    expected = dz.replay(build_toy_study(), 3, {"n": 5}).rows
    assert dz.replay(
        build_toy_study(), np.float64(3), pd.Series({"n": 5}), methods="z"
    ).rows.equals(expected)
    assert dz.Probability(np.array([0.25])).value == 0.25
    assert dz.Estimate(*(pl.Series([x, x]) for x in (1, 0, 2))).to_array().shape == (3, 2)


@pytest.mark.parametrize(
    "convert", [pl.DataFrame, pd.DataFrame, lambda data: pd.DataFrame(data).to_dict("records")]
)
def test_generator_may_return_frame_or_records(convert, tmp_path):
    def generate_columns(rng):
        return {"study": list("abcde"), "y": rng.normal(size=5), "se": np.ones(5)}, {"pop_mean": 0}

    def generate_converted(rng):
        data, truth = generate_columns(rng)
        return convert(data), truth

    methods = {"dl": {"estimator": "dl"}, "normal": {"effects": "normal"}}
    study = dz.Study(
        model="normal_location", generator=generate_columns, methods=methods, replicates=2
    )
    converted = study.replace(generator=generate_converted)
    assert run_toy_study(converted).rows().equals(run_toy_study(study).rows())
    dz.replay(converted, 0, methods="dl", out=tmp_path)
    expected = pd.DataFrame(dz.replay(study, 0, methods="dl").data)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "data.csv"), expected)
