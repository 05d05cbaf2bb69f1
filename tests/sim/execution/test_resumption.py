"""A resumed study never reports stale rows, and says why it recomputes any."""

import sys
import uuid
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from toy_study import build_toy_study, run_toy_study, z_posterior

import dpzoo as dz
from dpzoo.sim.storage import store


def list_parts(directory):
    return {file: file.stat().st_ino for file in directory.glob("rows/*/*.parquet")}


def estimate_shifted_mean(data, seed, file):
    return {"mean": data["y"].mean() + float(Path(file).read_text())}


def generate_shifted_sample(rng, n, shift, file):
    return {"y": rng.normal(shift + float(Path(file).read_text()), 1, n)}, {"mean": shift}


def build_shifted_study(role, file):
    if role == "generator":
        return build_toy_study(generator=partial(generate_shifted_sample, file=file))
    if role == "method":
        return build_toy_study(methods={"z": partial(estimate_shifted_mean, file=file)})
    namespace = {"FILE": file}
    source = "lambda data, seed: {'mean': data['y'].mean() + float(FILE.read_text())}"
    return build_toy_study(methods={"z": eval(source, namespace)})


@pytest.mark.parametrize(
    ("role", "workers"), [("generator", 1), ("method", 1), ("no source", 1), ("method", 2)]
)
def test_input_file_change_is_detected_and_reverting_reuses_rows(role, workers, tmp_path, caplog):
    file, out = tmp_path / "shift.txt", tmp_path / "out"
    study = build_shifted_study(role, file)
    file.write_text("0")
    original = run_toy_study(study, out).summary
    file.write_text("5")
    changed = run_toy_study(study, out, workers=workers).summary
    np.testing.assert_allclose(changed["bias"], original["bias"] + 5)
    assert "Recomputing z: a replay of replicate" in caplog.text
    assert dz.open_results(out).summary.equals(changed)
    assert dz.open_results(out / "history/1").summary.equals(original)
    parts = list_parts(out)
    caplog.clear()
    file.write_text("0")
    assert run_toy_study(study, out).summary.equals(original)
    assert list_parts(out) == parts and not caplog.text


def test_scenario_added_after_change_is_reused(tmp_path):
    file, out = tmp_path / "shift.txt", tmp_path / "out"
    study = build_shifted_study("method", file)
    file.write_text("0")
    run_toy_study(study.apply_overrides(data={"n": 5}), out)
    file.write_text("5")
    run_toy_study(study, out)
    parts = list_parts(out)
    run_toy_study(study.apply_overrides(data={"n": 20}), out)
    assert list_parts(out) == parts


def test_fix_in_imported_module_recomputes_rare_failures(tmp_path, monkeypatch):
    def method(data, seed):
        import user_settings

        if seed == user_settings.failing_seed:
            raise RuntimeError("no fit")
        return z_posterior(data, seed)

    study = build_toy_study(methods={"z": method})
    settings = SimpleNamespace(
        failing_seed=study.scenarios[1].derive_random_streams(study.seed, 7)[1]
    )
    monkeypatch.setitem(sys.modules, "user_settings", settings)
    assert run_toy_study(study, tmp_path).summary["failed"].tolist() == [0, 1]
    settings.failing_seed = None
    assert run_toy_study(study, tmp_path).summary["failed"].tolist() == [0, 0]


def test_varying_failure_message_is_not_a_change(tmp_path, caplog):
    def method(data, seed):
        raise RuntimeError(f"see {uuid.uuid4()}.log")

    expected = run_toy_study(build_toy_study(methods={"z": method}), tmp_path).rows()
    assert run_toy_study(build_toy_study(methods={"z": method}), tmp_path).rows().equals(expected)
    assert not caplog.text


@pytest.mark.parametrize("version", [None, "1"])
def test_nondeterministic_method_is_reused_only_with_version(version, tmp_path, caplog):
    def method(data, seed):
        return {"mean": np.random.default_rng().normal()}

    method.version = version
    first, second = (
        run_toy_study(build_toy_study(methods={"z": method}), tmp_path).rows() for _ in range(2)
    )
    assert first.equals(second) == (version is not None)
    assert ("two replays of replicate" in caplog.text) == (version is None)


def test_user_generator_is_verified_for_built_in_methods(tmp_path):
    file, out = tmp_path / "shift.txt", tmp_path / "out"

    def generator(rng):
        y = rng.normal(float(file.read_text()), 1, 5)
        return {"y": y, "se": np.ones(5)}, {"pop_mean": 0}

    methods = {"dl": {"estimator": "dl"}}
    study = dz.Study(model="normal_location", generator=generator, methods=methods, replicates=5)
    biases = []
    for shift in ("0", "2"):
        file.write_text(shift)
        biases.append(run_toy_study(study, out).summary["bias"].item())
    assert biases[1] == pytest.approx(biases[0] + 2)


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"seed": 2}, "`seed`"),
        ({"interval": 0.9}, "`interval`"),
        ({"decision": {"null": 1}}, "`null`"),
        ({"methods": {"z": partial(z_posterior, widen=2)}}, "the method's source code"),
        ({"replicates": 50}, None),
        ({"data": {"n": 7, "shift": 0}}, None),
    ],
)
def test_recomputation_reason_is_logged(changes, expected_reason, tmp_path, caplog):
    study = build_toy_study(methods={"z": z_posterior})
    run_toy_study(study, tmp_path)
    run_toy_study(study.replace(**changes), tmp_path)
    if expected_reason is None:
        assert not caplog.text
    else:
        assert "Recomputing z" in caplog.text and expected_reason in caplog.text


def test_new_dpzoo_version_is_logged_as_reason(tmp_path, monkeypatch, caplog):
    run_toy_study(build_toy_study(), tmp_path)
    monkeypatch.setattr(store, "__version__", "99")
    monkeypatch.setattr("dpzoo.sim.config.study.__version__", "99")
    run_toy_study(build_toy_study(), tmp_path)
    assert "a change in the version of dpzoo" in caplog.text
