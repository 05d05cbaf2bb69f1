"""The wording of the result of simulation-based calibration."""

from . import Catalog


def _format_summary(
    passed: bool,
    pass_count: int,
    check_count: int,
    non_finite_count: int,
    detected_count: int,
    injected_count: int,
    replicates: int,
    full_replicates: int,
    error_rate: float,
) -> str:
    sentences = [
        f"{'Passed' if passed else 'FAILED'}: {pass_count} of {check_count} checks pass, "
        f"with {replicates:,} data sets per case.",
        f"Correct samplers fail at most {error_rate:.0%} of runs.",
    ]
    if non_finite_count:
        sentences.append(f"In {non_finite_count} checks a sampler gave draws that are not finite.")
    if injected_count:
        sentences.append(f"Planted errors caught: {detected_count} of {injected_count}.")
    if replicates < full_replicates:
        sentences.append(
            f"With fewer than {full_replicates:,} data sets, real errors can be missed."
        )
    return " ".join(sentences)


MESSAGES: Catalog = {"summary": _format_summary}
