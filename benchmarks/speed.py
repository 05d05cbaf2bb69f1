"""Compare dpzoo's sampling speed with JAGS, NIMBLE and nutpie. See docs/speed.md."""

import argparse
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import dpzoo_timing, markdown, schedule, tables
from benchmarks.cases import BenchmarkCase, build_cases, build_table1_cases
from benchmarks.peers.jags import Jags
from benchmarks.peers.nimble import Nimble
from benchmarks.peers.nuts import Nutpie
from benchmarks.peers.peer import Peer, PeerTask
from benchmarks.results import DPZOO_NAME, PeerResults, RunResult
from benchmarks.tables import SamplerComparison
from dpzoo.analysis.formatting.output import write_csv
from dpzoo.models import __version__
from dpzoo.models.errors import InputError
from dpzoo.models.output_directory import stage_output_files

PARTS = ("rates", "table1", "answer")
PEER_NAMES = (Jags.name, Nimble.name, Nutpie.name)
END_TO_END_DATASET = "bcg"
PEER_RESULTS_FILE = "peers.json"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("results/speed"), help="default: %(default)s"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--cases",
        nargs="+",
        default=["*"],
        metavar="PATTERN",
        help="glob patterns of effects/data, such as 'dp/*' or '*/200 *'",
    )
    parser.add_argument(
        "--data", nargs="+", type=Path, default=[], metavar="FILE", help="additional data files"
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        type=str.lower,
        choices=[name.lower() for name in PEER_NAMES],
        help="default: all, or none with --reuse",
    )
    parser.add_argument(
        "--reuse", type=Path, metavar="DIRECTORY", help="load the peers' results of an earlier run"
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=8.0,
        metavar="SECONDS",
        help="CPU time of a peer's longest runs; default: %(default)s",
    )
    parser.add_argument(
        "--workers", type=int, default=2, help="concurrent peer runs; default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jags", default="jags", metavar="PROGRAM")
    parser.add_argument(
        "--rscript", default="Rscript", metavar="PROGRAM", help="an Rscript that can load NIMBLE"
    )
    return parser


def select_cases(options: argparse.Namespace) -> list[BenchmarkCase]:
    """Filter the cases by `--cases` and `--parts`. `--cases` does not apply to Table 1's sample."""
    all_cases = build_cases(options.data)
    selected = [
        case
        for case in all_cases
        if any(fnmatchcase(case.name, pattern) for pattern in options.cases)
    ]
    if not selected:
        names = ", ".join(case.name for case in all_cases)
        raise InputError(f"--cases {' '.join(options.cases)} matches none of: {names}")
    if "rates" not in options.parts:
        selected = [case for case in selected if is_timed_end_to_end(options, case)]
    if "table1" in options.parts:
        selected += build_table1_cases()
    return selected


def is_timed_end_to_end(options: argparse.Namespace, case: BenchmarkCase) -> bool:
    return "answer" in options.parts and case.dataset_name == END_TO_END_DATASET


def select_peers(options: argparse.Namespace) -> list[Peer]:
    all_peers = [Jags(options.jags), Nimble(options.rscript), Nutpie(sys.executable)]
    if options.peers is None:
        return [] if options.reuse else all_peers
    return [peer for peer in all_peers if peer.name.lower() in options.peers]


def drop_stale_results(saved: PeerResults, dpzoo_results: dict[str, RunResult]) -> PeerResults:
    """Return `saved` without the cases whose fingerprint differs from that in `dpzoo_results`."""
    stale_cases = {
        run.case
        for run in saved.runs
        if run.case in dpzoo_results and run.fingerprint != dpzoo_results[run.case].fingerprint
    }
    runs = [run for run in saved.runs if run.case not in stale_cases]
    timings = [timing for timing in saved.end_to_end if timing.case not in stale_cases]
    return PeerResults(dict(saved.environments), runs, timings)


def time_samplers(
    options: argparse.Namespace,
    cases: Sequence[BenchmarkCase],
    peer_results: PeerResults,
    peers: Sequence[Peer],
) -> tuple[dict[str, RunResult], PeerResults]:
    """Time dpzoo first, with no peer running, because the peers are initialized from its draws."""
    dpzoo_results, tasks = {}, []
    for case in cases:
        min_seconds = 0 if case.in_table1 else dpzoo_timing.MIN_SECONDS
        dpzoo_results[case.name], pilot = dpzoo_timing.time_case(case, options.seed, min_seconds)
        schedule.print_progress(dpzoo_results[case.name])
        seconds = max(schedule.MIN_RUN_SECONDS, options.budget * schedule.get_budget_fraction(case))
        tasks.append(PeerTask(case, pilot, seconds, options.seed))
    peer_results = drop_stale_results(peer_results, dpzoo_results)
    end_to_end_tasks = [task for task in tasks if is_timed_end_to_end(options, task.case)]
    path = options.out / PEER_RESULTS_FILE
    schedule.run_peers(peers, tasks, end_to_end_tasks, peer_results, path, options.workers)
    return dpzoo_results, peer_results


def run_benchmark(options: argparse.Namespace) -> str:
    """Time the samplers, write the tables, and return the Markdown."""
    cases = select_cases(options)
    peer_results = PeerResults({})
    if options.reuse:
        peer_results = PeerResults.read_json(options.reuse / PEER_RESULTS_FILE)
    versions = {peer: peer.get_version() for peer in select_peers(options)}
    peers = [peer for peer, version in versions.items() if version]
    missing = [peer.name for peer, version in versions.items() if not version]

    environment = markdown.describe_environment()
    preamble = [f"{DPZOO_NAME} {__version__} was timed {environment}."]
    for name, saved_environment in peer_results.environments.items():
        preamble.append(f"{name} {saved_environment}: saved by an earlier run.")
    for peer in peers:
        peer_results.environments[peer.name] = f"{versions[peer]}, timed {environment}"
        qualifier = ", where no result was saved" if options.reuse else ""
        preamble.append(f"{peer.name} {versions[peer]} was timed in the same run{qualifier}.")
    if missing:
        preamble.append(f"Missing: {', '.join(missing)}.")
        print(f"{preamble[-1]} See --jags and --rscript.", file=sys.stderr)

    options.out.mkdir(parents=True, exist_ok=True)
    dpzoo_results, peer_results = time_samplers(options, cases, peer_results, peers)
    comparisons = build_comparisons(cases, dpzoo_results, peer_results)
    placeholders = {name: "missing" if name in missing else "not run" for name in PEER_NAMES}
    return write_tables(options, comparisons, peer_results, placeholders, preamble)


def build_comparisons(
    cases: Sequence[BenchmarkCase], dpzoo_results: dict[str, RunResult], peer_results: PeerResults
) -> list[SamplerComparison]:
    """Pair each of dpzoo's results with the peers' runs that have the same fingerprint."""
    sorted_runs = sorted(peer_results.runs, key=lambda run: PEER_NAMES.index(run.sampler))
    comparisons = []
    for case in cases:
        result = dpzoo_results[case.name]
        matching = {
            run.sampler: run for run in sorted_runs if run.fingerprint == result.fingerprint
        }
        comparisons.append(SamplerComparison(case, result, matching))
    return comparisons


def write_tables(
    options: argparse.Namespace,
    comparisons: Sequence[SamplerComparison],
    peer_results: PeerResults,
    placeholders: dict[str, str],
    preamble: Sequence[str],
) -> str:
    """Write speed.md and the CSV files to `options.out`, and return the Markdown."""
    paragraphs = [" ".join(preamble)]
    frames = {"runs": tables.build_runs_frame(comparisons)}
    if "rates" in options.parts:
        selected = [comparison for comparison in comparisons if not comparison.case.in_table1]
        paragraphs += tables.format_rates_section(selected, placeholders)
    if "table1" in options.parts:
        selected = [comparison for comparison in comparisons if comparison.case.in_table1]
        table1_timing = dpzoo_timing.time_table1()
        frames["table1"] = tables.build_table1_frame(table1_timing, selected)
        paragraphs += tables.format_table1_section(frames["table1"], table1_timing.fit_count)
    timings = []
    for comparison in comparisons:
        case = comparison.case
        if is_timed_end_to_end(options, case):
            timings += dpzoo_timing.time_end_to_end(case)
            timings += [
                timing
                for timing in peer_results.end_to_end
                if timing.fingerprint == case.fingerprint
            ]
    if timings:
        frames["answers"] = tables.build_end_to_end_frame(timings)
        paragraphs += tables.format_end_to_end_section(timings)
    text = "\n\n".join(filter(None, paragraphs)) + "\n"
    with stage_output_files(options.out, "benchmarks.speed") as output_directory:
        (output_directory / "speed.md").write_text(text, encoding="utf-8")
        for name, frame in frames.items():
            write_csv(frame, output_directory / f"{name}.csv")
    return text


def main() -> None:
    parser = build_parser()
    options = parser.parse_args()
    for name in ("budget", "workers", "seed"):
        value = getattr(options, name)
        if value <= 0:
            parser.error(f"--{name} must be positive, got {value}")
    try:
        print(run_benchmark(options))
    except (InputError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
