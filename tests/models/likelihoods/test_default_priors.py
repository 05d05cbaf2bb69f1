"""The default priors follow the measure, the risks and the distribution of effects."""

import numpy as np
import pytest

import dpzoo as dz

RARE_EVENTS = {
    "events_t": [3, 5, 9, 1],
    "n_t": [100_000] * 4,
    "events_c": [6, 9, 4, 7],
    "n_c": [100_000] * 4,
}
MAX_RISK = 9e-5


def create_rare_event_model(source, effects):
    model = dz.BinaryMeta(RARE_EVENTS, effects, measure="rd")
    if source == "counts":
        return model
    estimates = model.likelihood.classical_estimates[0]
    return dz.NormalLocation({"rd": estimates.y, "se": estimates.se}, effects)


@pytest.mark.parametrize("source", ["counts", "estimates"])
@pytest.mark.parametrize("effects", ["normal", "t", "skew_t", "dp", "mixture", "common"])
def test_rare_risk_difference_has_intervals_of_order_of_risks(source, effects):
    model = create_rare_event_model(source, effects)
    assert model.likelihood.measure.display_name == "risk difference"
    posterior = model.fit(seed=1).posterior
    lower, upper = np.quantile(posterior["pop_mean"], [0.025, 0.975])
    assert -3 * MAX_RISK < lower < -2e-5 < upper < 3 * MAX_RISK  # the crude estimate is -2e-5
    assert np.abs(np.quantile(posterior["theta_new"], [0.025, 0.975])).max() < 10 * MAX_RISK


def test_risk_difference_priors_match_for_counts_and_estimates():
    counts, estimates = (create_rare_event_model(s, "normal") for s in ("counts", "estimates"))
    for name in ("mu0", "tau"):
        assert counts.priors[name].args == pytest.approx(estimates.priors[name].args, rel=1e-6)


def test_risk_difference_priors_are_bounded_for_common_events():
    trials = {"events_t": [5, 9, 7], "n_t": [20] * 3, "events_c": [8, 9, 12], "n_c": [20] * 3}
    priors = dz.BinaryMeta(trials, measure="rd").priors
    assert (priors["mu0"].args, priors["tau"].args) == ((0, 0.5), (3, 0.3))


@pytest.mark.parametrize(("effects", "factor"), [("skew_t", 2**0.5), ("dp", 1.5), ("mixture", 1.0)])
def test_effects_widen_only_default_tau_prior(effects, factor):
    trials = dz.load("bcg")
    scale = dz.BinaryMeta(trials).priors["tau"].args[1]
    expected_scale = factor * scale * len(trials) / 6
    assert dz.BinaryMeta(trials, effects).priors["tau"].args == pytest.approx((3, expected_scale))
    for priors in ("paper", {"tau": "halfnormal(1)"}):
        expected = dz.BinaryMeta(trials, "normal", priors).priors["tau"]
        assert dz.BinaryMeta(trials, effects, priors).priors["tau"] == expected


@pytest.mark.parametrize(
    ("count", "spread", "expected_scale"),
    [(6, 1.0, 1.5), (24, 1.0, 6.0), (100, 1.0, 12.0), (100, 0.0, 0.5)],
)
def test_flexible_tails_widen_tau_prior_with_count_and_spread(count, spread, expected_scale):
    y = np.linspace(-1, 1, count)
    data = {"smd": spread * y / y.std(ddof=1), "se": np.full(count, 1e-3)}
    priors = dz.NormalLocation(data, "mixture").priors
    assert priors["tau"].args == pytest.approx((3, expected_scale), rel=1e-5)


def test_widened_tau_prior_is_scaled_from_data():
    data = {"smd": np.linspace(-0.4, 0.4, 48), "se": np.full(48, 0.1)}
    assert dz.NormalLocation(data).data_scaled_priors == set()
    assert dz.NormalLocation(data, "dp").data_scaled_priors == {"tau"}
