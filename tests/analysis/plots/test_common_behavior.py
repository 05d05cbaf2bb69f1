"""Behaviour that all plots share."""

import re

import matplotlib as mpl
import pytest
from input_errors import raises_input_error
from matplotlib import pyplot
from plot_helpers import get_svg_texts, sample_short_chains
from zoo_cases import EFFECTS_NAMES, MODEL_CASES, build_small_model

import dpzoo as dz


def test_study_names_are_escaped():
    names = ["<b>$x$</b>", r"$\bad{$ \$", "王小明 & co"]
    model = dz.NormalLocation({"study": names, "y": [0, 1, 2], "se": [1] * 3})
    fits = {effects: sample_short_chains(model.replace(effects=effects)) for effects in ("t", "dp")}
    for plot in (dz.plot_forest, dz.plot_coclustering, dz.plot_weights):
        text = " ".join(get_svg_texts(plot(fits)))
        assert all(name in text for name in names)


@pytest.mark.parametrize("case", MODEL_CASES)
def test_plots_use_the_display_scale_of_the_likelihood(case):
    fits = {
        effects: build_small_model(case, effects).sample(seed=1, draws=50)
        for effects in EFFECTS_NAMES
    }
    model = fits["normal"].model
    plots = [dz.plot_forest, dz.plot_effects, dz.plot_predictive]
    for plot in [dz.plot_curves] if model.predictor.time_column else plots:
        text = " ".join(get_svg_texts(plot(fits))).lower()
        assert "dp effects" in text and not re.search(r"\b(nan|inf)\b", text)
        assert model.likelihood.measure.display_name in text
    if model.predictor.time_column:
        assert all(plot(fits).axes for plot in plots)


def test_plots_leave_no_global_state(two_groups):
    before = mpl.rcParams["font.size"], pyplot.get_fignums()
    for plot in (dz.plot_trace, dz.plot_rank):
        assert len(plot(two_groups["dp"], ["mu0"]).axes[0].lines) >= 4
    assert dz.plot_cluster_count(two_groups)._repr_png_().startswith(b"\x89PNG")
    assert (mpl.rcParams["font.size"], pyplot.get_fignums()) == before


def test_inapplicable_plot_raises_input_error(catheters, orthodont):
    with pytest.raises(dz.InputError, match="longitudinal model"):
        dz.plot_curves(catheters)
    with pytest.raises(dz.InputError, match="did you mean 'time'"):
        dz.plot_forest(orthodont, coef="tme")
    for plot, fits, options, code in [
        (dz.plot_forest, catheters, {"favours": "drug"}, "invalid_favours"),
        (dz.plot_forest, catheters, {"by": "year"}, "unknown_moderator"),
        (dz.plot_forest, catheters, {"weights_of": "t"}, "unknown_fit"),
        (dz.plot_rank, catheters, {}, "multiple_fits"),
        (dz.plot_bubble, catheters, {}, "no_numeric_moderator"),
        (dz.plot_funnel, orthodont, {}, "funnel_not_applicable"),
        (dz.plot_weights, catheters, {}, "no_unit_weights"),
        (dz.plot_subjects, orthodont, {"subjects": ["X"]}, "unknown_subject"),
    ]:
        with raises_input_error(code):
            plot(fits, **options)
