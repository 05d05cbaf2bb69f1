"""The wording of the diagnostics of the partition posteriors."""

from . import Catalog


def _format_tied_values(tie_count: int, n: int, resolution: float, is_specified: bool) -> str:
    source = "as given" if is_specified else "the smallest gap between two of them"
    return (
        f"{tie_count:,} of the {n:,} values repeat an earlier one. The DP on the data takes them "
        f"as rounded to {resolution:.4g}, {source}."
    )


MESSAGES: Catalog = {
    "tied_values": _format_tied_values,
    "sigma_floor": (
        "Tied values can be fitted exactly, so sigma's prior is truncated below at {floor:.3g}, "
        "the SD of rounding error."
    ),
    "low_imputation_ess": (
        "The ESS of the {draws:,} draws is {ess:.0f} (minimum {limit}), so the result and its "
        "Monte Carlo errors are unreliable. Increase draws."
    ),
}
