import subprocess
import sys
from pathlib import Path

import pytest
from input_errors import raises_input_error
from toy_study import build_toy_study, run_toy_study

import dpzoo as dz
from dpzoo.models.output_directory import MANIFEST, check_output_conflicts, stage_output_files


def write_files(directory, command, text, *names, **options):
    with stage_output_files(directory, command, **options) as staging:
        for name in names:
            (staging / name).write_text(text)


def read_files(directory):
    return {
        file.name: file.read_text()
        for file in directory.iterdir()
        if file.is_file() and file.name != MANIFEST
    }


@pytest.fixture
def no_sampling(monkeypatch):
    def fail_on_sampling(*args, **kwargs):
        pytest.fail("sampled before the conflict was reported")

    monkeypatch.setattr("dpzoo.models.gibbs.engine.sample_model", fail_on_sampling)


def test_failed_write_leaves_directory_unchanged(tmp_path):
    write_files(tmp_path, "fit", "old", "a.csv")
    with pytest.raises(KeyboardInterrupt), stage_output_files(tmp_path, "fit") as directory:
        (directory / "a.csv").write_text("new")
        raise KeyboardInterrupt
    assert read_files(tmp_path) == {"a.csv": "old"} and len(list(tmp_path.iterdir())) == 2


def test_write_removes_only_its_stale_files(tmp_path):
    write_files(tmp_path, "fit", "old", "a.nc", "stale.nc", "edited.csv")
    write_files(tmp_path, "replay", "kept", "other.nc")
    for name in ("dp.nc", "edited.csv"):
        (tmp_path / name).write_text("kept")
    write_files(tmp_path, "fit", "new", "a.nc")
    write_files(tmp_path, "fit", "new", "b.nc", append=True)
    kept = dict.fromkeys(["other.nc", "dp.nc", "edited.csv"], "kept")
    assert read_files(tmp_path) == kept | {"a.nc": "new", "b.nc": "new"}


@pytest.mark.parametrize("name", ["mine.csv", "edited.csv", "other.csv"])
def test_conflict_keeps_file_and_saves_results_in_subdirectory(tmp_path, name):
    write_files(tmp_path, "fit", "old", "a.csv", "edited.csv")
    write_files(tmp_path, "sim", "old", "other.csv")
    for user_file in ("mine.csv", "edited.csv"):
        (tmp_path / user_file).write_text("mine")
    before = read_files(tmp_path)
    with raises_input_error("overwrite_conflict", match=f"{name}.*fit-1"):
        write_files(tmp_path, "fit", "new", "a.csv", name)
    assert read_files(tmp_path) == before
    assert read_files(tmp_path / "fit-1") == {"a.csv": "new", name: "new"}


def test_input_file_is_protected_even_if_command_wrote_it(tmp_path):
    write_files(tmp_path, "fit", "old", "classical.csv")
    with raises_input_error("overwrites_input", match=r"classical\.csv"):
        check_output_conflicts(tmp_path, "fit", [], str(tmp_path / "classical.csv"))


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("fit bcg --effects normal", "effects.csv"),
        ("fit bcg", "dp.nc"),
        ("sensitivity bcg", "sensitivity.csv"),
        ("changepoint nile --segments 3", "changes.csv"),
        ("calibrate", "calibration.png"),
        ("tables23", "table2.csv"),
        ("petrone-raftery", "figure3.pdf"),
        ("sim table1", "summary.csv"),
        ("sample-size table1", "power.csv"),
        ("table1", "table1.tex"),
        ("replay table1 --replicate 0", "data.csv"),
    ],
)
def test_commands_reject_conflicts_before_sampling(run_cli, no_sampling, arguments, name):
    Path(name).write_text("mine")
    Path(MANIFEST).write_text("[]")
    status, text = run_cli(*arguments.split(), "--out", ".")
    assert status == 2 and f"would replace {name}" in text
    assert read_files(Path()) == {name: "mine"}


def test_report_does_not_overwrite_user_file(tmp_path, catheters):
    (tmp_path / "summary.csv").write_text("mine")
    (tmp_path / MANIFEST).write_text("[]")
    with raises_input_error("overwrite_conflict", match="summary.csv"):
        dz.Report(catheters).write(tmp_path)
    assert read_files(tmp_path) == {"summary.csv": "mine"}


@pytest.fixture(params=[None, b"", b"{}", b"[1]", b"\xff", b'[{"name":[],"sha256":1,"command":1}]'])
def invalidate_manifest(request):
    """Return a function that deletes or damages a directory's manifest."""

    def damage_manifest(directory):
        (directory / MANIFEST).unlink()
        if request.param is not None:
            (directory / MANIFEST).write_bytes(request.param)

    return damage_manifest


def test_files_move_to_history_without_manifest(tmp_path, invalidate_manifest, caplog):
    write_files(tmp_path, "fit", "old", "a.csv", "notes.txt")
    (tmp_path / "a.csv").write_text("edited")
    invalidate_manifest(tmp_path)
    check_output_conflicts(tmp_path, "fit", ["a.csv"])
    write_files(tmp_path, "fit", "new", "a.csv")
    write_files(tmp_path, "fit", "newer", "a.csv")
    assert read_files(tmp_path) == {"a.csv": "newer", "notes.txt": "old"}
    assert [read_files(path) for path in tmp_path.glob("history/*")] == [{"a.csv": "edited"}]
    assert "Moved a.csv" in caplog.text


def test_study_keeps_edits_and_rows_without_manifest(tmp_path, invalidate_manifest):
    expected = run_toy_study(build_toy_study(), tmp_path).summary
    parts = {file: file.stat().st_ino for file in tmp_path.glob("rows/*/*")}
    for name in ("summary.md", "report.html"):
        (tmp_path / name).write_text("edited")
    invalidate_manifest(tmp_path)
    assert run_toy_study(build_toy_study(), tmp_path).summary.equals(expected)
    assert {file: file.stat().st_ino for file in tmp_path.glob("rows/*/*")} == parts
    for name in ("summary.md", "report.html"):
        assert (tmp_path / "history/1" / name).read_text() == "edited"
    assert dz.open_results(tmp_path / "history/1").summary.equals(expected)


def test_file_named_history_is_rejected_before_sampling(tmp_path):
    for name in ("a.csv", "history"):
        (tmp_path / name).write_text("mine")
    with raises_input_error("overwrite_conflict", match="history"):
        check_output_conflicts(tmp_path, "fit", ["a.csv"])


def test_study_preserves_foreign_hidden_files(tmp_path):
    study = build_toy_study()
    cell_directory = tmp_path / "rows" / study.compute_cell_key(study.scenarios[0], "z")
    cell_directory.mkdir(parents=True)
    files = [tmp_path / ".partial", tmp_path / ".lock", cell_directory / ".partial"]
    for file in files:
        file.write_text("mine")
    run_toy_study(study, tmp_path)
    assert [file.read_text() for file in files] == ["mine"] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_trace_save_keeps_old_file_when_disk_is_full(tmp_path):
    stored = Path(__file__).parents[1] / "models/stored/format1-binary.nc"
    code = (
        "import resource, sys; from dpzoo.models.traces.files import open_trace, save_trace\n"
        "trace = open_trace(sys.argv[1])\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
        "try: save_trace(trace, sys.argv[2])\n"
        "except OSError as error: sys.exit(str(error))"
    )
    (tmp_path / "dp.nc").write_text("old")
    command = [sys.executable, "-B", "-c", code, stored, tmp_path / "dp.nc"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1 and "not enough space to write" in line
    assert read_files(tmp_path) == {"dp.nc": "old"}
