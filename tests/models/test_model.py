"""Model construction: priors, truncation, formulas, and the arguments that are rejected."""

import pickle

import numpy as np
import pytest
from input_errors import raises_input_error
from montecarlo import assert_same_posterior_moments

import dpzoo as dz
from dpzoo.models.priors.grammar import parse_prior


@pytest.fixture(scope="module")
def orthodont():
    return dz.load("orthodont")


@pytest.mark.parametrize(
    "spec", ["Normal(−1, 2.5e-3)", "halfnormal([1, 2])", 0.1 + 0.2, [[1, 0.5], [0.5, 2]]]
)
def test_prior_text_round_trips(spec):
    prior = parse_prior(spec)
    assert parse_prior(prior.to_text()) == prior


def test_invalid_priors_are_reported_together():
    priors = {"tua": 1, "mu0": "nromal(0, 1)", "tau": "halfnormal(-1)", "alpha": "0,5"}
    with pytest.raises(dz.InputError) as error:
        dz.NormalLocation(dz.load("teacher"), priors=priors)
    for fragment in ("did you mean 'tau'", "did you mean 'normal'", "above 0", "decimal point"):
        assert fragment in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "code", "fragment"),
    [
        ({"effects": "dpp"}, "unknown_effects", "'dp'"),
        ({"truncation": 0}, "invalid_truncation", "truncation"),
        ({"truncation": 2.5}, "invalid_argument", "truncation"),
        ({"priors": "flat"}, "invalid_priors", "flat"),
        ({"priors": {"sigma": 1}}, "unused_prior", "sigma"),
        ({"priors": {"tau": "lkj(1)"}}, "invalid_priors", "tau: lkj"),
        ({"priors": {"tau": "uniform(-1, 1)"}}, "invalid_priors", "tau: .*negative"),
        ({"priors": {"tau": "__import__('os')"}}, "invalid_priors", "unknown prior"),
        ({"priors": {"alpha": "gamma(0.001, 0.001)"}}, "invalid_priors", "gamma_precision"),
        ({"priors": {"alpha": True}}, "invalid_priors", "alpha: True"),
    ],
)
def test_model_rejects_invalid_arguments(arguments, code, fragment):
    with raises_input_error(code, fragment):
        dz.NormalLocation(dz.load("teacher"), **arguments)


@pytest.mark.parametrize(
    "arguments", [{"engine": "jags"}, {"draws": 0}, {"chains": 0}, {"seed": -1}, {"draws": 10**9}]
)
def test_fit_rejects_invalid_options(arguments):
    with pytest.raises(dz.InputError):
        dz.NormalLocation(dz.load("teacher")).fit(**arguments)


def test_replace_copies_immutable_model():
    data = dz.load("teacher")
    model = dz.NormalLocation(data, priors={"alpha": 2, "tau": 0.3})
    data.loc[0, "y"] = 99
    with pytest.raises(AttributeError):
        model.effects = "dp"
    other = pickle.loads(pickle.dumps(model.replace(effects="dp", priors={"mu0": 0})))
    assert other.prior_lines == ("mu0 = 0", "tau = 0.3", "alpha = 2")
    assert "alpha" not in model.priors and model.table.columns["y"][0] == 0.03


def test_without_unit_keeps_priors(orthodont):
    model = dz.Longitudinal(orthodont, "dp", truncation="n")
    reduced = model.without_unit("M01")
    assert (reduced.n_units, reduced.n_atoms, reduced.priors) == (26, 27, model.priors)
    assert np.array_equal(reduced.predictor.basis, model.predictor.basis)


def test_truncation_note_reports_last_atom_mass():
    data = {"y": np.arange(20.0), "se": np.ones(20)}
    (note,) = dz.NormalLocation(data, "dp", {"alpha": 9}, "sqrt").distribution.notes
    assert note.code == "model.truncation_mass" and note.fields["mass"] == pytest.approx(0.9**4)
    assert not dz.NormalLocation(data, "dp", {"alpha": 2}, "n").distribution.notes


def test_model_marks_heavy_tailed_and_unidentified_variables():
    model = dz.NormalLocation({"y": [1.0, 2.5, 0.3]}, priors="paper")
    assert "tau" in model.unidentified and not model.heavy_tailed
    assert "pop_mean" in model.replace(effects="dp").heavy_tailed


def test_sigma_prior_is_bounded_for_tied_values():
    draws = dz.NormalLocation({"y": [1, 1, 1, 2, 2, 2, 2, 3, 3]}, "dp").sample(seed=1)
    assert not draws.diagnostics and draws.posterior["sigma"].min() >= 12**-0.5
    scores = {"subject": np.arange(12) // 2, "time": np.arange(12) % 2, "y": [1, 2, 1, 2, 3, 3] * 2}
    assert dz.Longitudinal(scores, "dp", family="normal").priors["sigma"].args[0] == pytest.approx(
        12**-0.5
    )
    for model in (dz.Longitudinal(scores, family="normal"), dz.NormalLocation({"y": scores["y"]})):
        with raises_input_error("improper_posterior"):
            model.replace(effects="dp", priors={"sigma": "halfnormal(2)"})


def test_sigma_prior_is_bounded_for_implicit_ties():
    before = np.array([5.1, 6.3, 7.2, 4.4, 9.6, 8.7])
    changes = before + np.array([0.3, 0.3, 0.3, 0.4, 0.9, 0.9]) - before
    assert dz.NormalLocation({"y": changes}).priors["sigma"].args[0] == pytest.approx(0.1 / 12**0.5)
    groups = {"y": [1, 2, 3, 5, 11, 12, 13, 15], "kind": list("aaaabbbb")}
    model = dz.NormalLocation(groups, "dp", fixed="kind")
    assert model.sample(seed=1).posterior["sigma"].min() >= 12**-0.5
    with raises_input_error("improper_posterior"):
        model.replace(effects="mixture", priors={"sigma": "halfnormal(2)"})


def test_model_with_formula_survives_pickling(orthodont):
    model = dz.Longitudinal(orthodont, "mixture", {"alpha": 2}, "sqrt", fixed="sex*time")
    copy = pickle.loads(pickle.dumps(model))
    assert repr(copy) == repr(model) and copy.resolved_options == model.resolved_options


def test_pickled_model_keeps_user_priors_apart_from_defaults():
    model = dz.NormalLocation(dz.load("teacher"), priors={"alpha": 2})
    copy = pickle.loads(pickle.dumps(model))
    for effects in ("t", "dp"):
        assert copy.replace(effects=effects).priors == model.replace(effects=effects).priors
    paper = model.replace(priors="paper")
    assert pickle.loads(pickle.dumps(paper)).priors == paper.priors


def test_residual_cov_applies_with_inferred_family(orthodont):
    rounded, known = orthodont.assign(y=orthodont["y"].round()), {"residual_cov": 9 * np.eye(4) + 3}
    models = (dz.Longitudinal(rounded, priors=known, family=family) for family in (None, "normal"))
    np.testing.assert_equal(*(model.sample(draws=20, seed=1).posterior for model in models))


def test_fixed_effects_agree_with_nlme(orthodont):
    """nlme gives 1.03 (se 1.60) and -0.305 (se 0.135); close is a tenth of an se, or 15% of it."""
    model = dz.Longitudinal(orthodont, fixed="C(sex, contr.treatment('Male')) * time")
    beta = model.sample(seed=1).posterior["beta"]
    assert np.all(np.abs(beta.mean((0, 1)) - [1.03, -0.305]) < [0.160, 0.0135])
    assert beta.std((0, 1)) == pytest.approx([1.60, 0.135], rel=0.15)
    assert model.predictor.notes[0].fields["levels"] == ["sex: Male"]


def test_formula_accepts_original_time_column_name(orthodont):
    renamed = orthodont.rename(columns={"time": "age"})
    model = dz.Longitudinal(renamed, columns={"time": "age"}, random="age", fixed="sex + sex:age")
    assert model.layout.coords["coef"] == ["intercept", "time"]
    assert model.layout.coords["term"] == ["sex[T.Male]", "sex[T.Male]:time"]


@pytest.mark.parametrize(
    ("arguments", "code", "fragment"),
    [
        ({"fixed": "sex + I(2 * time)"}, "rank_deficient_design", "I\\(2 ?\\* ?time"),
        ({"fixed": "sexx"}, "invalid_formula", "'sex'"),
        ({"fixed": "y ~ sex"}, "invalid_formula", "y ~ sex"),
        ({"fixed": "sex +* time"}, "invalid_formula", "sex"),
        ({"fixed": "print(time)"}, "invalid_formula", "print:"),
        ({"random": "np.log(time - 8)"}, "non_finite_terms", "log"),
        ({"random": np.ones((3, 1))}, "invalid_design_matrix", "4"),
        ({"priors": {"tau": [1, 2, 3]}}, "invalid_prior_shape", "intercept, time"),
        ({"priors": {"cov": [[1, 2], [2, 1]]}}, "invalid_matrix", "cov"),
        ({"priors": {"cov": "inverse_wishart(3, 1)", "tau": 1}}, "conflicting_priors", "tau"),
        ({"priors": {"residual_cov": np.eye(3)}}, "invalid_prior_shape", "4"),
        ({"priors": {"corr": 0, "tau_scaled": 1}}, "conflicting_priors", "tau_scaled"),
        ({"priors": {"beta": "normal(0, 1)"}}, "unused_prior", "beta"),
    ],
)
def test_longitudinal_rejects_invalid_design(orthodont, arguments, code, fragment):
    with raises_input_error(code, fragment):
        dz.Longitudinal(orthodont, **arguments)


def test_missing_outcome_equals_absent_visit(orthodont):
    missed = (
        np.arange(len(orthodont)) % 4 > np.arange(len(orthodont)) // 4 % 4
    )  # 1 to 4 visits each
    with_nan = dz.Longitudinal(orthodont.assign(y=orthodont["y"].mask(missed)), "dp").sample(seed=1)
    without_rows = dz.Longitudinal(orthodont[~missed], "dp").sample(seed=1)
    assert (
        np.array_equal(with_nan.posterior["theta"], without_rows.posterior["theta"])
        and not with_nan.diagnostics
    )


def test_scalar_residual_cov_equals_fixed_sigma(orthodont):
    known = dz.Longitudinal(orthodont[1:], priors={"residual_cov": 2.25 * np.eye(4)})
    fixed = known.replace(priors={"sigma": 1.5})
    assert_same_posterior_moments(
        known.sample(seed=1).posterior, fixed.sample(seed=2).posterior, ("mu0", "tau")
    )


def test_random_intercept_model_equals_location_model_of_means(orthodont):
    priors = {"mu0": "normal(20, 10)", "tau": "halfnormal(3)", "alpha": "gamma(2, 1)"}
    means = orthodont.groupby("subject")["y"].mean().to_numpy()
    scalar = dz.NormalLocation({"y": means, "se": np.ones(27)}, "dp", priors, truncation=6)
    vector = dz.Longitudinal(orthodont, "dp", priors | {"sigma": 2}, truncation=6, random="1")
    names = ("pop_mean", "pop_sd", "mu0", "tau", "theta_new", "n_clusters", "alpha")
    assert_same_posterior_moments(
        scalar.sample(seed=1).posterior, vector.sample(seed=2).posterior, names
    )
