"""Invariance to units, origins, row order and the labelling of arms, and limiting cases."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_same_moments, assert_same_posterior_moments
from zoo_cases import EFFECTS_NAMES, META_ONLY_EFFECTS

import dpzoo as dz

EFFECTS = pytest.mark.parametrize("effects", EFFECTS_NAMES)
META_EFFECTS = pytest.mark.parametrize("effects", [*EFFECTS_NAMES, *META_ONLY_EFFECTS])
SHARED = ("pop_mean", "pop_sd", "mu0", "tau")
SIGNED = ("pop_mean", "mu0", "theta_new", "skew")
EXAMPLES = {"teacher": dz.NormalLocation, "magnesium": dz.BinaryMeta, "orthodont": dz.Longitudinal}


@META_EFFECTS
@pytest.mark.parametrize(("shift", "unit"), [(1e6, 1e3), (0, 1e-9)])
def test_posterior_is_equivariant_to_unit_of_y(effects, shift, unit):
    data = pd.DataFrame({name: dz.load("teacher")[name].to_numpy() for name in ("y", "se")})
    other = data.assign(y=shift + unit * data["y"], se=unit * data["se"])
    first = dz.NormalLocation(data, effects).sample(seed=1).posterior
    second = dz.NormalLocation(other, effects).sample(seed=2).posterior
    for name in first.keys() & SHARED:
        transformed = (second[name] - shift * (name in ("pop_mean", "mu0"))) / unit
        assert_same_moments(first[name], transformed, name)


@EFFECTS
@pytest.mark.parametrize("name", EXAMPLES)
def test_posterior_is_invariant_to_row_order(name, effects):
    data = dz.load(name)
    first = EXAMPLES[name](data, effects).fit(seed=1).posterior
    second = EXAMPLES[name](data.sample(frac=1, random_state=0), effects).fit(seed=2).posterior
    unit = first["theta"].dims[2]
    selection = {unit: first[unit].values[:2]}
    first, second = ({k: v.values for k, v in p.sel(selection).items()} for p in (first, second))
    assert_same_posterior_moments(first, second, (*SHARED, "theta"))


@pytest.mark.parametrize(
    ("measure", "effects"),
    [("or", "normal"), ("or", "dp"), ("rr", "t"), ("rd", "mixture"), ("irr", "dp")]
    + [("or", "skew_t"), ("rr", "common")],
)
def test_swapping_arms_negates_effect(measure, effects):
    data = dz.load("warfarin" if measure == "irr" else "catheters")
    model = dz.RateMeta if measure == "irr" else partial(dz.BinaryMeta, measure=measure)
    swap = {f"{x}_{a}": f"{x}_{b}" for x in ("events", "n", "time") for a, b in ("tc", "ct")}
    first = model(data, effects).sample(seed=1).posterior
    second = model(data.rename(columns=swap), effects).sample(seed=2).posterior
    second |= {name: -second[name] for name in second.keys() & SIGNED}
    assert_same_posterior_moments(first, second, first.keys() & {*SHARED, *SIGNED, "nu0", "tau_nu"})


def test_negating_estimates_negates_skew_and_mean():
    data = dz.load("cdp")[["y", "se"]]
    first = dz.NormalLocation(data, "skew_t").sample(seed=1).posterior
    second = dz.NormalLocation(data.assign(y=-data["y"]), "skew_t").sample(seed=2).posterior
    assert first["skew"].mean() > 0.1
    second |= {name: -second[name] for name in SIGNED}
    assert_same_posterior_moments(first, second, (*SIGNED, "tau", "df"))


@EFFECTS
@pytest.mark.parametrize(("origin", "unit"), [(2015, 1), (738_000, 365.25)], ids=["years", "days"])
def test_posterior_is_equivariant_to_origin_and_unit_of_time(effects, origin, unit):
    data, fixed = dz.load("orthodont"), "sex + sex:time"
    first = dz.Longitudinal(data, effects, fixed=fixed).sample(seed=1).posterior
    rescaled = data.assign(time=origin + unit * data["time"])
    second = dz.Longitudinal(rescaled, effects, fixed=fixed).sample(seed=2)
    assert not second.diagnostics
    transformed = np.array([[1, 0], [origin, unit]])
    lines = {name: second.posterior[name] @ transformed for name in ("pop_mean", "mu0", "beta")}
    assert_same_posterior_moments(
        first, lines | {"sigma": second.posterior["sigma"]}, (*lines, "sigma")
    )


@EFFECTS
def test_posterior_is_equivariant_to_origin_and_unit_of_moderator(effects):
    data = dz.load("bcg")
    rescaled = data.assign(latitude=5e4 - 60 * data["latitude"])
    first = dz.BinaryMeta(data, effects, fixed="latitude").sample(seed=1).posterior
    second = dz.BinaryMeta(rescaled, effects, fixed="latitude").sample(seed=2).posterior
    slope = second["beta"][..., 0]
    assert_same_moments(first["beta"][..., 0], -60 * slope)
    assert_same_moments(first["pop_mean"], second["pop_mean"] + 5e4 * slope)
    assert_same_moments(first["pop_sd"], second["pop_sd"])


def test_posterior_is_equivariant_to_unit_of_person_time():
    years = dz.load("warfarin")
    days = years.assign(time_t=365 * years["time_t"], time_c=365 * years["time_c"])
    first, second = (dz.RateMeta(d).sample(seed=s).posterior for s, d in enumerate((years, days)))
    assert_same_posterior_moments(
        first, second | {"nu0": second["nu0"] + np.log(365)}, (*SHARED, "nu0")
    )


def test_posterior_is_invariant_to_order_of_nested_rows():
    data = dz.load("catheters").assign(study=list("abcdef") * 3)
    shuffled = data.sample(frac=1, random_state=0)
    first, second = (
        dz.BinaryMeta(d).sample(seed=s).posterior for s, d in enumerate((data, shuffled))
    )
    transformed = {
        name: second[name][..., np.argsort(shuffled.index)] for name in ("nu", "theta_row")
    }
    assert_same_posterior_moments(
        first, second | transformed, (*SHARED, "tau_within", *transformed)
    )


@pytest.mark.parametrize("name", ["teacher", "magnesium"])
@pytest.mark.parametrize(
    ("effects", "priors", "limit"),
    [
        ("t", {"df": 1e6}, "normal"),
        ("mixture", {"between_share": 0}, "normal"),
        ("mixture", {"between_share": 1}, "dp"),
    ],
)
def test_t_and_mixture_effects_reduce_to_limiting_models(name, effects, priors, limit):
    model = EXAMPLES[name](dz.load(name), limit, {"alpha": 2, "tau": "halfnormal(0.5)"})
    other = model.replace(effects=effects, priors=priors)
    assert_same_posterior_moments(
        model.sample(seed=1).posterior, other.sample(seed=2).posterior, (*SHARED, "theta_new")
    )


@pytest.mark.parametrize("name", ["teacher", "magnesium"])
@pytest.mark.parametrize("df", [4, "gamma(2, 0.1)"])
def test_zero_skew_reduces_to_t_effects(name, df):
    model = EXAMPLES[name](dz.load(name), "t", {"df": df, "tau": "halfnormal(0.5)"})
    symmetric = model.replace(effects="skew_t", priors={"skew": 0})
    first, second = model.sample(seed=1).posterior, symmetric.sample(seed=2).posterior
    assert_same_posterior_moments(first, second, first.keys() & {*SHARED, "theta_new", "df"})


@pytest.mark.parametrize("name", EXAMPLES)
def test_huge_alpha_reduces_to_normal_model(name):
    normal = EXAMPLES[name](dz.load(name))
    dp = normal.replace(effects="dp", priors={**normal.priors, "alpha": 10_000})
    assert_same_posterior_moments(
        normal.sample(seed=1).posterior, dp.sample(seed=2).posterior, SHARED
    )


@pytest.mark.parametrize("truncation", [None, 1, 5])
@pytest.mark.parametrize("name", EXAMPLES)
def test_tiny_alpha_gives_finite_draws(name, truncation):
    model = EXAMPLES[name](dz.load(name), "dp", {"alpha": 0.001}, truncation)
    for variable, draws in model.sample(draws=500, seed=1).posterior.items():
        assert np.isfinite(draws).all(), variable


@pytest.mark.parametrize("name", EXAMPLES)
def test_seed_determines_draws(name):
    model = EXAMPLES[name](dz.load(name), "dp")
    first, repeated, other = (
        model.sample(draws=50, seed=seed).posterior["theta"] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other) and not np.array_equal(first[0], first[2])
