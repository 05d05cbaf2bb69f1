"""Reading, validating and expanding a study."""

import numpy as np
import pytest
from input_errors import raises_input_error
from toy_study import build_toy_study, run_toy_study

from dpzoo.sim.config.preflight import run_preflight_checks
from dpzoo.sim.config.study import Study, list_bundled_studies, read_study

LOCATION_DATA = {"n": 5, "mean": 0, "tau": 1, "se": 1}
BINARY_DATA = {"n": 5, "mean": 1, "tau": 1, "arm_size": 9, "baseline_risk": 0.5}
LONGITUDINAL_DATA = {"n": 6, "times": [0, 1, 2], "mean": [0, 1], "tau": [1, 1], "sigma": 1}


def create_study(method=None, **changes):
    keys = {"data": LOCATION_DATA, "methods": {"dp": {"effects": "dp"} | (method or {})}}
    return Study(**{"model": "normal_location"} | keys | changes)


def list_storage_keys(study):
    return [
        study.compute_cell_key(scenario, name)
        for scenario in study.scenarios
        for name in study.methods
    ]


def get_priors(method):
    return method.to_config()["priors"]


@pytest.mark.parametrize("name", list_bundled_studies())
def test_bundled_study_passes_preflight_and_round_trips(name):
    study = read_study(name)
    bayesian = {name for name, method in study.methods.items() if "effects" in method.to_config()}
    assert bayesian and run_preflight_checks(study).keys() == bayesian
    assert list_storage_keys(Study(**study.to_config())) == list_storage_keys(study)


def test_error_lists_every_invalid_key(tmp_path):
    file = tmp_path / "bad.toml"
    file.write_text(
        'model = "normal_location"\nreplicate = 10\nseed = -1\nestimands = ["popmean"]\n'
        '[data]\nn = [0, 20]\nmean = "high"\ntau = -1\nse = 0\nshap = "t"\n'
        '[priors]\ntau = "halfnorml(1)"\nmuo = 0\n'
        '[methods.a]\neffects = "dirichlet"\n'
        '[methods.b]\neffects = "dp"\ntruncation = "half"\nrandom = "arm"\n'
        '[methods.c]\neffects = "dp"\nalpha = [1, -2]\n'
        '[decision]\ndirection = "up"\nthreshold = 95\n'
    )
    with raises_input_error("invalid_study") as error:
        read_study(file)
    message = str(error.value)
    keys = (
        "replicate seed estimands data.n data.mean data.tau data.se data.shap priors.tau "
        "priors.muo methods.a.effects methods.b.random methods.c.alpha decision.direction "
        "decision.threshold"
    )
    assert [key for key in keys.split() if f"- {key}:" not in message] == []
    for hint in ("'replicates'?", "'shape'?", "'halfnormal'?", "'pop_mean'?", "not 'half'"):
        assert hint in message


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"data": LOCATION_DATA | {"sigma": 1}}, "either se"),
        ({"data": LOCATION_DATA | {"n": []}}, "data.n: the list is empty"),
        ({"data": LOCATION_DATA | {"mean": [1, 1.0]}}, "listed twice"),
        ({"data": LOCATION_DATA | {"mean": float("nan")}}, "finite"),
        ({"data": LOCATION_DATA | {"n": True}}, "data.n"),
        ({"data": LOCATION_DATA | {"n": range(2, 999), "mean": range(999)}}, "the limit is 10,000"),
        ({"data": 3}, "data: should be"),
        ({"methods": {}}, "methods:"),
        ({"methods": {"dp": "dp"}}, "methods.dp: should be a table"),
        ({"methods": {"f": lambda data: data}}, r"method\(data, seed\)"),
        ({"method": {"alpha": [2, 2.0]}}, "listed twice"),
        ({"method": {"alpha": 2, "priors": {"alpha": 3}}}, "both"),
        ({"data": LOCATION_DATA | {"slope": 1}}, "slope needs a moderator"),
        ({"data": LOCATION_DATA | {"tau_within": 1}}, "2 or more rows"),
        ({"estimands": ["tau_within"]}, "no scenario has a true tau_within"),
        ({"contrast": {"moderator": 1}}, "contrast: give two values"),
        ({"methods": {"m": {"estimator": "rem"}}}, "did you mean 'reml'"),
        ({"methods": {"m": {"estimator": "dl", "effects": "t"}}}, "m.effects: unknown key"),
        ({"method": {"df": 2}}, "df: must be above 2"),
        ({"model": "binary_meta", "data": BINARY_DATA | {"measure": "rr"}}, "risk outside"),
        ({"model": "binary_meta", "data": BINARY_DATA, "method": {"measure": "rr"}}, "give it in"),
        (
            {"model": "longitudinal", "data": LONGITUDINAL_DATA | {"family": "count"}},
            "sigma does not apply",
        ),
        ({"model": None}, "model: is required"),
        ({"priors": "papers"}, "unknown set of priors"),
        ({"priors": 3}, "priors: should be"),
        ({"reference": "normal"}, "no method is named"),
        ({"replicates": 10**9}, "replicates:"),
        (
            {"model": "longitudinal", "data": LONGITUDINAL_DATA | {"mean": 1}},
            r"\[intercept, slope\]",
        ),
        (
            {"model": "longitudinal", "data": LONGITUDINAL_DATA | {"times": [2, 1]}},
            "data.times: must increase",
        ),
    ],
)
def test_study_rejects_invalid_config(changes, pattern):
    with raises_input_error("invalid_study", match=pattern):
        create_study(**changes)


def test_read_study_rejects_malformed_or_missing_file(tmp_path):
    (tmp_path / "s.toml").write_text("model = ")
    with raises_input_error("invalid_toml", match="s.toml"):
        read_study(tmp_path / "s.toml")
    with raises_input_error("study_not_found", match="'table1'"):
        read_study("tabel1")


def test_preflight_rejects_model_before_creating_directory(tmp_path):
    with raises_input_error("method_rejects_data", match="methods.dp, with n=5.*sigma"):
        run_toy_study(create_study(priors={"sigma": 1}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_user_generator_keys_are_validated():
    with raises_input_error("invalid_study", match="shift"):
        build_toy_study(data={"n": 5})
    with raises_input_error("invalid_study", match="data.power"):
        build_toy_study(generator=lambda rng, power: None, data={"power": 1})


def test_method_lists_are_swept():
    study = create_study({"alpha": [1, "gamma(2, 1)"], "truncation": ["sqrt", "none"]})
    assert list(study.methods) == [
        "dp(alpha=1, truncation=sqrt)",
        "dp(alpha=1, truncation=none)",
        "dp(alpha=gamma(2, 1), truncation=sqrt)",
        "dp(alpha=gamma(2, 1), truncation=none)",
    ]
    models = [
        method.build_model({"y": np.arange(9.0), "se": np.ones(9)})
        for method in study.methods.values()
    ]
    assert [model.n_atoms for model in models] == [3, None, 3, None]
    assert [str(model.priors["alpha"]) for model in models] == [
        "1",
        "1",
        "gamma(2, 1)",
        "gamma(2, 1)",
    ]
    presets = create_study({"priors": ["paper", "default"]})
    assert list(presets.methods) == ["dp(priors=paper)", "dp(priors=default)"]


def test_shared_alpha_sweep_skips_normal_effects():
    methods = {"normal": {"effects": "normal"}, "dp": {"effects": "dp"}}
    study = create_study(priors={"alpha": [1, 2]}, truncation=5, methods=methods)
    assert list(study.methods) == ["normal", "dp(alpha=1)", "dp(alpha=2)"]
    assert study.methods["normal"].truncation is None


def test_sweep_applies_only_to_effects_with_that_parameter():
    methods = {"t": {"effects": "t", "df": [3, 8]}, "m": {"effects": "mixture"}}
    study = create_study(priors={"between_share": [0.5, 0.9]}, truncation=5, methods=methods)
    assert list(study.methods) == [
        "t(df=3)",
        "t(df=8)",
        "m(between_share=0.5)",
        "m(between_share=0.9)",
    ]
    assert [method.truncation for method in study.methods.values()] == [None, None, 5, 5]


def test_cases_override_data_and_keep_seeds():
    study = create_study(cases=[{"n": [3, 4]}, {"tau": 2, "shape": "t"}, {"n": 3}])
    values = [
        (scenario.values["n"], scenario.values["tau"], scenario.values["shape"])
        for scenario in study.scenarios
    ]
    assert values == [(3, 1, "normal"), (4, 1, "normal"), (5, 2, "t")]
    assert (
        list_storage_keys(study)[1]
        == list_storage_keys(create_study(data=LOCATION_DATA | {"n": 4}))[0]
    )
    assert [
        scenario.values["n"] for scenario in study.apply_overrides(data={"n": 9}).scenarios
    ] == [9, 9]


def test_model_uses_measure_and_terms_of_scenario():
    study = create_study(cases=[{"measure": "smd"}, {"moderator": "continuous"}])
    known, moderated = (
        study.methods["dp"].build_model(study.task.generate_replicate(scenario, 0)[0])
        for scenario in study.scenarios
    )
    assert (known.likelihood.measure.display_name, known.predictor.terms) == (
        "standardised mean difference",
        [],
    )
    assert (moderated.likelihood.measure.display_name, moderated.predictor.terms) == (
        "effect",
        ["moderator"],
    )


def test_only_nested_lists_sweep_vector_parameters():
    priors = {"tau": [1, 2], "mu0": [[0, 0], [0, 1]]}
    data = LONGITUDINAL_DATA | {"mean": [[0, 0], [0, 1]]}
    study = create_study({"priors": priors}, model="longitudinal", data=data)
    assert [scenario.values["mean"] for scenario in study.scenarios] == [[0, 0], [0, 1]]
    assert list(study.methods) == ["dp(mu0=[0, 0])", "dp(mu0=[0, 1])"]


def test_priors_take_precedence_from_caller_then_method_then_study():
    study = create_study({"priors": {"tau": 2}, "alpha": 1}, priors={"tau": 1, "mu0": 0})
    assert get_priors(study.methods["dp"]) == {"tau": "2", "mu0": "0", "alpha": "1"}
    changed = study.apply_overrides(priors={"alpha": "3"}, truncation="n", engine="pymc").methods[
        "dp"
    ]
    assert get_priors(changed) == {"tau": "2", "mu0": "0", "alpha": "3"}
    assert (changed.truncation, changed.engine) == ("n", "pymc")
    preset = create_study({"priors": "paper"}, priors={"tau": 1, "alpha": 2})
    assert get_priors(preset.methods["dp"]) == {"alpha": "2", "preset": "paper"}


def test_storage_key_ignores_equivalent_notation():
    canonical = create_study({"priors": {"alpha": 2, "tau": "halfnormal(1)"}})
    data = {"shape": "normal", "se": 1.0, "tau": 1.0, "mean": -0.0, "n": np.int64(5)}
    method = {"effects": "dp", "alpha": "2.0", "priors": {"tau": "HalfNormal( 1.0 )"}}
    equivalent = create_study(
        data=data, methods={"other": method}, replicates=7, decision={"threshold": 0.9}
    )
    assert list_storage_keys(equivalent) == list_storage_keys(canonical)


def test_storage_key_changes_with_every_setting_that_affects_rows():
    studies = [
        create_study(),
        create_study(seed=2),
        create_study(interval=0.9),
        create_study(engine="pymc"),
        create_study(truncation=4),
        create_study(priors="paper"),
        create_study({"alpha": 2}),
        create_study({"alpha": 2.000001}),
        create_study({"effects": "normal"}),
        create_study(decision={"null": 1}),
        create_study(estimands=["theta"]),
        create_study(methods={"m": {"estimator": "dl"}}),
        create_study(methods={"m": {"estimator": "reml"}}),
        create_study(contrast={"moderator": [1, 0]}),
        create_study(contrast={"moderator": [2, 0]}),
        create_study(data=LOCATION_DATA | {"shape": "t"}),
    ]
    assert len({list_storage_keys(study)[0] for study in studies}) == len(studies)
