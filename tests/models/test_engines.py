"""The engine registry accepts the models that an engine implements, and no others."""

import pytest
from input_errors import raises_input_error
from zoo_cases import EFFECTS_NAMES, META_ONLY_CASES, MODEL_CASES, build_small_model

import dpzoo as dz
from dpzoo.models.engines import ENGINES, select_engine
from dpzoo.models.gibbs.hierarchy_spec import HIERARCHY_SPECS
from dpzoo.models.random_effects import EFFECTS
from dpzoo.models.random_effects.normal import NormalEffects


class UnlistedEffects(NormalEffects):
    name, title = "unlisted", "unlisted effects"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", MODEL_CASES)
def test_engine_supports_every_zoo_model(case, engine):
    for effects in EFFECTS_NAMES:
        model = build_small_model(case, effects)
        assert select_engine(engine, model).supports_model(model)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case, effects", META_ONLY_CASES)
def test_engine_supports_skew_t_and_common_effects(case, effects, engine):
    model = build_small_model(case, effects)
    assert select_engine(engine, model).supports_model(model)


@pytest.mark.parametrize("engine", ENGINES)
def test_unlisted_effects_are_rejected_instead_of_sampled_as_normal(engine, monkeypatch):
    monkeypatch.setitem(EFFECTS, UnlistedEffects.name, UnlistedEffects)
    model = dz.NormalLocation(dz.load("teacher"), UnlistedEffects.name)
    with raises_input_error("unsupported_model"):
        model.fit(engine)


def test_unsupported_model_error_offers_engine_that_supports_it(monkeypatch):
    monkeypatch.delitem(HIERARCHY_SPECS, NormalEffects)
    with raises_input_error("unsupported_model") as exception_info:
        dz.NormalLocation(dz.load("teacher")).fit()
    assert [remedy.options for remedy in exception_info.value.remedies] == [{"engine": "pymc"}]
