"""The truncation level of a stick-breaking prior, and the mass that its last atom takes."""

import math

from ..errors import InputError
from ..messages import Diagnostic
from ..priors.base import Prior

MAX_ATOMS = 20_000
_MIN_REPORTED_MASS = 0.01


def parse_truncation(value: int | str | None, n_units: int) -> int | None:
    """Return the number of atoms: as given, or by the paper's rules "n" and "sqrt"."""
    text = str(value).strip().lower()
    if text == "none":
        return None
    if text in ("n", "sqrt"):
        return n_units if text == "n" else math.ceil(math.sqrt(n_units))
    if not (text.isdecimal() and 1 <= int(text) <= MAX_ATOMS):
        raise InputError(
            f"truncation must be an integer from 1 to {MAX_ATOMS:,}, 'n' or 'sqrt', not {value!r}",
            code="invalid_truncation",
        )
    return int(text)


def compute_last_mass(alpha: float, n_atoms: int) -> float:
    """Return the prior mean of the last atom's weight."""
    return (alpha / (alpha + 1)) ** (n_atoms - 1)


def get_truncation_notes(alpha_prior: Prior, n_atoms: int) -> tuple[Diagnostic, ...]:
    """Report the last atom's prior mass at the median alpha, unless it is negligible."""
    alpha = alpha_prior.compute_quantile(0.5)
    mass = compute_last_mass(alpha, n_atoms)
    if mass < _MIN_REPORTED_MASS:
        return ()
    fields = {"n_atoms": n_atoms, "mass": mass, "alpha": alpha}
    return (Diagnostic("note", "model.truncation_mass", fields),)
