"""The wording of diagnostics about a model's design, likelihood and priors."""

from . import Catalog


def _format_reference_levels(levels: list[str], is_curve: bool) -> str:
    reference = f" (the reference level, {', '.join(levels)})" if levels else ""
    quantity = "curve" if is_curve else "effect"
    return f"pop_mean describes the {quantity} where every fixed term is 0{reference}."


def _format_few_units(term_count: int, unit_count: int, units: str, minimum: int) -> str:
    terms = "is 1 term" if term_count == 1 else f"are {term_count} terms"
    return (
        f"There {terms} and only {unit_count} {units}. With fewer than {minimum} {units} per term, "
        "the estimates depend on the priors, and chance patterns are common."
    )


def _format_arm_on_boundary(all_events: bool, patients: str, measure: str) -> str:
    return (
        f"{'All' if all_events else 'None'} of the {patients} had the event, so the size of the "
        f"{measure} rests on the priors."
    )


def _format_visits_on_boundary(all_events: bool) -> str:
    return (
        f"{'All' if all_events else 'None'} of the visits had the event, so the size of every "
        "result rests on the priors."
    )


def _format_separation(terms: list[str]) -> str:
    return (
        "The model's terms pick out data with no events, or only events (separation), so the "
        f"size of any result that involves these terms rests on the priors: {', '.join(terms)}."
    )


def _format_separation_within_subjects(has_changes: bool) -> str:
    pattern = "in one direction only" if has_changes else "in no subject"
    return (
        f"The outcome changes {pattern} (separation within subjects), so the between-subject SD "
        "and the size of the odds ratios rest on the priors."
    )


MESSAGES: Catalog = {
    "reference_levels": _format_reference_levels,
    "few_units_per_term": _format_few_units,
    "single_unit_group": (
        "Only one {unit}, {label}, has {group}. That group's estimate is that {unit}'s, and its "
        "interval uses the heterogeneity of the other groups."
    ),
    "scaled_priors": (
        "Priors named _scaled are on the coefficients of centred, scaled time and covariates; "
        "results are on time as given."
    ),
    "truncation_mass": (
        "Truncated at {n_atoms} atoms, the last takes {mass:.0%} of the prior mass at alpha = "
        "{alpha:.3g}, so this model differs from the DP itself."
    ),
    "variances_not_identified": (
        "Without standard errors, {effects} identify only tau² + sigma²: tau, sigma, pop_sd, theta "
        "and theta_new rest on the prior."
    ),
    "unused_rho": "rho has no effect, since no study has two rows whose covariance is unknown.",
    "no_residual_df": (
        "No subject has more visits than coefficients, so the data hardly separate sigma from tau."
    ),
    "binary_event": "The outcome is binary, and the event is y = {value:g}.",
    "arm_on_boundary": _format_arm_on_boundary,
    "visits_on_boundary": _format_visits_on_boundary,
    "separation": _format_separation,
    "separation_within_subjects": _format_separation_within_subjects,
}
