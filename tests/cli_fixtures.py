"""Fixtures that the tests of the command line and of the analysis share."""

import logging
import sys

import pytest

from dpzoo.analysis.diagnostics import failures
from dpzoo.cli.main import main


@pytest.fixture(autouse=True)
def forbid_failed_steps(caplog):
    """Fail a test in which `FailureLog` caught an exception that the test did not inject."""
    caplog.set_level(logging.INFO, failures.logger.name)
    yield
    for record in caplog.get_records("call"):
        if record.name == failures.logger.name and str(record.exc_info[1]) != "injected":
            raise record.exc_info[1]


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """A function that runs the program in an empty directory.

    It returns the exit status, and stdout and stderr with whitespace collapsed.
    """
    monkeypatch.chdir(tmp_path)

    def run_program(*arguments):
        monkeypatch.setattr(sys, "argv", ["dpzoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, " ".join("".join(capsys.readouterr()).split())

    return run_program
