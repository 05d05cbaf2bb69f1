"""The proposal for the scales of normal effects, as it is at the end of warm-up."""

import numpy as np
import pytest

import dpzoo as dz
from dpzoo.models.gibbs.samplers import create_chain


@pytest.mark.parametrize("fixed_scales", [{}, {"tau": 0.3}, {"tau_within": 0.2}])
def test_refined_proposal_has_the_posterior_moments(fixed_scales):
    rng, study = np.random.default_rng(1), np.arange(60).repeat(3)
    se = rng.uniform(0.1, 0.3, len(study))
    y = rng.normal(rng.normal(0, 0.3, 60)[study], np.hypot(se, 0.2))
    model = dz.NormalLocation({"study": study, "y": y, "se": se}, priors=fixed_scales)
    posterior = model.sample(seed=1).posterior
    names = [name for name in ("tau", "tau_within") if name not in fixed_scales]
    roots = np.sqrt([posterior[name].ravel() for name in names])

    chain = create_chain(model, rng, True)
    out = {name: np.empty((1, *shape)) for name, shape in model.layout.draw_shapes.items()}
    chain.advance(out, 1, warm_up=True)
    proposal, count = chain.state.scale_proposal, len(names)
    # The running moments alone have errors of about 0.1 SD in the mean, and 7% in the SD.
    assert np.abs((proposal.mean[:count] - roots.mean(axis=1)) / roots.std(axis=1)).max() < 0.03
    assert np.sqrt(proposal.covariance.diagonal()[:count]) == pytest.approx(roots.std(axis=1), 0.03)
    for name, value in fixed_scales.items():
        assert (out[name] == value).all()


def test_scales_mix_when_few_studies_have_several_rows():
    """The data then identify only tau² + tau_within²."""
    rng, study = np.random.default_rng(1), np.r_[np.arange(500), np.arange(20)]
    se = np.full(len(study), 0.05)
    y = rng.normal(rng.normal(0, 0.3, 500)[study], np.hypot(se, 0.3))
    fit = dz.NormalLocation({"study": study, "y": y, "se": se}).sample(draws=1000, seed=1)
    assert not fit.diagnostics
