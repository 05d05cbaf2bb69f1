"""The program's version and output encoding."""

import os
import subprocess
import sys
from importlib.metadata import version


def test_version_option_prints_the_version(run_cli):
    assert run_cli("--version") == (0, f"dpzoo {version('dpzoo')}")


def test_unencodable_name_is_escaped(tmp_path):
    (tmp_path / "t.csv").write_text("study,y,se\n王,1,1\nSøren,2,1\nC,0,1\n", encoding="utf-8")
    command = [sys.executable, "-c", "from dpzoo.cli.main import main; main()", "data", "t.csv"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, capture_output=True, cwd=tmp_path, env=env, check=True)
    text = result.stdout.decode("cp1252")
    assert "\\u738b" in text and "Søren" in text
