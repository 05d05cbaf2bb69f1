"""The benchmark's peers get complete inputs for every small case. No peer is run."""

import re
from pathlib import Path

import pytest

# The repository's root cannot stay on the path, where its `models` would shadow that of the tests.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parent.parent)
    from benchmarks import dpzoo_timing
    from benchmarks.cases import build_cases, build_table1_cases
    from benchmarks.peers import jags, nimble, nuts
    from benchmarks.peers.peer import PeerTask

MAX_UNIT_COUNT = 100
NETWORK_LATENT_NODES = {"e", "nu", "weight"}  # JAGS chooses their initial values


@pytest.fixture(scope="module")
def tasks():
    cases = [case for case in build_cases() if case.model.n_units <= MAX_UNIT_COUNT]
    assert {case.model.effects for case in cases} == {"normal", "t", "skew_t", "dp", "mixture"}
    return [create_task(case) for case in cases + build_table1_cases()[:2]]


def create_task(case):
    fit = case.model.sample(draws=10, chains=1, seed=1)
    return PeerTask(case, dpzoo_timing._summarize_pilot(case, fit), seconds=1, seed=1)


def find_undefined_nodes(source):
    """Return the nodes that BUGS `source` reads and never defines."""
    names = re.findall(r"\b[A-Za-z][\w.]*+(?!\s*[(=])", source)
    defined = re.findall(r"(\w+)(?:\[[^~<\n]*\])?\)? (?:~|<-|in )", source)
    return set(names) - {*defined, "model", "in"}


def find_assigned_names(dump):
    return set(re.findall(r'^"(\w+)" <-', dump, re.MULTILINE))


def test_jags_gets_finite_values_for_every_node(tasks, tmp_path):
    for task in tasks:
        jags._write_inputs(task, tmp_path)
        source, data, inits = (
            (tmp_path / name).read_text() for name in ("model.bug", "data.R", "inits.R")
        )
        source = re.sub(r"#.*", "", source)
        assert find_undefined_nodes(source) <= find_assigned_names(data), task.case.name
        stochastic_nodes = set(re.findall(r"(\w+)(?:\[[^~<\n]*\])? ~", source))
        missing_nodes = stochastic_nodes - find_assigned_names(data + inits)
        is_network = task.case.model.predictor.is_network
        assert missing_nodes <= (NETWORK_LATENT_NODES if is_network else set()), task.case.name
        assert not re.search(r"\b(nan|inf)\b", data + inits), task.case.name


def test_nimble_gets_finite_values_and_monitors(tasks, tmp_path):
    peer = nimble.Nimble("Rscript")
    for task in (task for task in tasks if peer.supports_case(task.case)):
        job = nimble._build_job([task], tmp_path, iterations=10)
        [model] = job["models"]
        assert model["data"] and {"mu0", "tau"} <= set(model["monitors"]), task.case.name
        assert not re.search(r"\b(nan|inf)\b", nimble._format_r_value(job)), task.case.name


def test_nutpie_graphs_have_monitored_variables(tasks):
    for case in (task.case for task in tasks):
        graph = nuts._build_fastest_graph(case.model)
        assert set(case.monitored_variables) <= graph.named_vars.keys(), case.name
