"""The public functions for simulation studies: `sim` runs them, and `analysis` writes reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dpzoo.analysis.studies.files import (
    check_replay_directory,
    write_replay,
    write_results,
    write_sample_sizes,
)
from dpzoo.sim.arguments import parse_integer, parse_mapping, parse_names
from dpzoo.sim.config.study import StudyLike
from dpzoo.sim.execution.replay import Replay, load_stored_study, refit_replicate
from dpzoo.sim.execution.sample_size import SampleSizes
from dpzoo.sim.execution.studies import parse_output_directory, run_size_search, run_study
from dpzoo.sim.storage.results import Results


def simulate(
    study: StudyLike,
    out: Path | str | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    patience: float = 600,
    progress: bool = True,
    report: bool = True,
) -> Results:
    """Run a simulation study, resuming from the fits already stored in `out`.

    Parameters
    ----------
    study : Study, str or Path
        A study, the path of a study file, or the name of a bundled study.
    out : str or Path, optional
        The output directory for rows, tables and the report. By default nothing is saved.
    workers : int, optional
        The number of local processes, by default one per core. With 1, the fits run in the
        current process.
    client : distributed.Client or str, optional
        A Dask client or scheduler address, to use instead of local processes.
    patience : float, default 600
        The timeout, in seconds, for a cluster that has no worker.
    progress : bool, default True
        Whether to show a progress bar.
    report : bool, default True
        Whether to write the figures and `report.html`.

    Returns
    -------
    Results
        The tables `summary`, `contrasts`, `fits`, `failures` and `warnings`, and `rows()`.
    """
    with simulate_with_lock(
        study,
        out,
        report=report,
        workers=workers,
        client=client,
        patience=patience,
        progress=progress,
    ) as results:
        return results


@contextmanager
def simulate_with_lock(
    source: StudyLike, out: Path | str | None, *, report: bool = True, **runner_options: Any
) -> Iterator[Results]:
    """Run `simulate`, and keep `out` locked while the caller adds files to it."""
    with run_study(source, out, **runner_options) as results:
        if out is not None:
            write_results(results, report)
        yield results


def sample_size(
    study: StudyLike,
    power: float = 0.8,
    out: Path | str | None = None,
    *,
    min_n: int = 2,
    max_n: int = 500,
    details: bool = False,
    workers: int | None = None,
    client: Any = None,
    patience: float = 600,
    progress: bool = True,
    report: bool = True,
) -> SampleSizes:
    """Find the smallest `n` that gives `power`, for each design, method and estimand.

    Parameters
    ----------
    study : Study, str or Path
        A study, the path of a study file, or the name of a bundled study. Its `n` is ignored.
    power : float, default 0.8
        The target power.
    out : str or Path, optional
        The output directory. By default nothing is saved.
    min_n : int, default 2
        The smallest size to try.
    max_n : int, default 500
        The largest size to try.
    details : bool, default False
        Whether to include `mu0`. It is also included if the study's `estimands` name it.
    workers : int, optional
        The number of local processes, by default one per core.
    client : distributed.Client or str, optional
        A Dask client or scheduler address, to use instead of local processes.
    patience : float, default 600
        The timeout, in seconds, for a cluster that has no worker.
    progress : bool, default True
        Whether to show a progress bar.
    report : bool, default True
        Whether to write the power curves and `report.html`.

    Returns
    -------
    SampleSizes
        `sizes` has the columns `method`, `estimand`, `n`, `n_lower`, `n_upper` and `note`, after
        the design's. `powers` has every simulated point of the power curves.
    """
    with run_size_search(
        study,
        power,
        out,
        min_n=min_n,
        max_n=max_n,
        details=details,
        workers=workers,
        client=client,
        patience=patience,
        progress=progress,
    ) as sample_sizes:
        if out is not None:
            write_sample_sizes(sample_sizes, report)
        return sample_sizes


def replay(
    study: StudyLike | Results,
    replicate: int,
    where: Mapping[str, Any] | None = None,
    *,
    methods: Sequence[str] | str | None = None,
    full: bool = False,
    out: Path | str | None = None,
) -> Replay:
    """Refit one replicate of a study, reproducing the draws that the study scored.

    Parameters
    ----------
    study : Study, Results, str or Path
        A study, its results or results directory, a study file, or the name of a bundled study.
    replicate : int
        The replicate's index, from 0.
    where : dict, optional
        `[data]` values that identify one scenario, such as `{"n": 20}`.
    methods : str or list of str, optional
        The methods to refit, by default all.
    full : bool, default False
        Whether dpzoo's models run a default fit instead of the study's shorter one.
    out : str or Path, optional
        A directory for the data, the true values and each method's trace.

    Returns
    -------
    Replay
        With the attributes `scenario`, `replicate`, `seed`, `data`, `truth`, `traces`, `failures`
        and `rows`.
    """
    replicate, where = parse_integer("replicate", replicate), parse_mapping("where", where)
    methods, directory = parse_names("methods", methods), parse_output_directory(out)
    loaded_study = load_stored_study(study.directory if isinstance(study, Results) else study)
    if directory is not None:
        check_replay_directory(directory, methods or loaded_study.methods)
    result = refit_replicate(loaded_study, replicate, where, methods, full)
    if directory is not None:
        write_replay(result, directory)
    return result
