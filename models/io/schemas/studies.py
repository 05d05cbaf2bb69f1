"""Infer the schema of a table of studies."""

import numpy as np

from ...messages import Option
from ..effect_sizes import TRANSFORMS
from ..errors import check_size, create_error, suggest_values
from ..headings import is_count, parse_denominator
from ..table import MAX_UNITS
from ..vocabulary import ERROR_ROLES
from . import estimates
from .arms import find_arms, has_paired_columns, select_arm_rows
from .conversions import convert_rows
from .covariances import resolve_covariances
from .draft import Draft
from .duplicates import find_sample_column, resolve_duplicates
from .exports import apply_review_settings
from .layouts import LAYOUTS, choose_layout, has_effects
from .qualifiers import resolve_qualifiers
from .selection import select_outcome
from .study_names import bind_study, derive_study_names, report_unnamed_studies, unify_study_names
from .totals import exclude_totals

_MAX_SD_RATIO = 100  # beyond this ratio of largest to smallest SD, studies use different scales


def infer_studies(draft: Draft) -> Draft:
    """Complete the schema of a table that has a row for each study, or for each arm."""
    draft = bind_study(draft)
    variables = [c.text.to_numpy() for c in map(draft.cells.find_column, ("var1", "var2")) if c]
    if variables and draft["correlation"]:
        pairs = np.sort(variables, axis=0).T
        draft = draft.assign("variables", [" with ".join(pair) for pair in pairs], "outcome")
    draft = unify_study_names(derive_study_names(find_sample_column(select_outcome(draft))))
    if draft.is_export:
        draft = apply_review_settings(find_arms(draft, has_effects=False))
    elif not draft.is_canonical:
        draft = estimates.find_estimates(draft)
        draft = find_arms(draft, has_effects(draft))
    draft = choose_layout(draft)
    if len(draft.cells) > 10 * MAX_UNITS:
        check_size(len(draft.cells), "studies")
    draft, roles = _bind_layout(draft)
    if draft.schema.has_arm_rows or draft.model == "arms":
        draft = draft.bind("arm", hint="each row must name its arm")
    draft = resolve_qualifiers(convert_rows(_exclude_non_studies(draft, roles), roles))
    if draft.model == "arms":
        return allow_fractions(draft, roles).update_schema(measure=draft.options.measure)
    draft = allow_fractions(select_arm_rows(draft) if draft.schema.has_arm_rows else draft, roles)
    draft = resolve_covariances(_infer_conversions(resolve_duplicates(draft, roles), roles))
    draft = report_unnamed_studies(draft)
    if draft.model not in (None, draft.schema.model):
        option, requirement = Option("shared_control", "covariance"), "the model normal_location"
        raise create_error("inapplicable_option", option=option, requirement=requirement)
    # Columns that repeat the numbers in another layout are not moderators.
    arm_roles = [role for role in draft.candidates if role.endswith(("_t", "_c"))]
    repeated = [*ERROR_ROLES, *(["y", *arm_roles] if has_paired_columns(draft) else [])]
    return draft.mark_redundant(name for r in repeated for name in draft.candidates.get(r, ()))


def _bind_layout(draft: Draft) -> tuple[Draft, list[str]]:
    """Bind the layout's roles, and return those that every row needs."""
    if draft.schema.layout == "effects":
        draft = estimates.infer_estimates(draft)
        return draft, ["y", *next(iter(draft.schema.error_sources), ())]
    if draft.schema.layout == "correlations":
        draft = estimates.infer_correlations(draft)
        return draft, ["correlation", *next(iter(draft.schema.error_sources), ["n"])]
    roles = LAYOUTS[draft.schema.layout].find_roles(draft)
    is_binary = draft.schema.layout in ("counts", "proportions")
    checks = [f"non{role}" for role in roles if is_binary and draft.has_roles(f"non{role}")]
    return draft.bind(*roles, *checks), roles


def _exclude_non_studies(draft: Draft, roles: list[str]) -> Draft:
    """Exclude totals, rows with no data, and the studies that an export marks with a zero."""
    schema, values = draft.schema, [draft[role].values for role in roles]
    precision_roles = [r for r in roles if r in ("n_t", "n_c", "sd_t", "sd_c", "variance")]
    if schema.layout == "effects" and schema.error_sources:
        y = TRANSFORMS[schema.transform](values[0])
        errors = [schema.estimate_errors(draft.cells, y, s)[0] for s in schema.error_sources]
        draft = exclude_totals(draft, values, (y, np.fmax.reduce(errors)))
        precision_roles = [role for source in schema.error_sources for role in source]
    else:
        draft = exclude_totals(draft, values)
    if len(roles) > 1:
        is_empty = draft.find_empty(*roles, *precision_roles, count_zeros=len(roles) > 2)
        draft = draft.exclude_rows(is_empty, "no_data")
    if draft.is_export and precision_roles:
        masks = [draft.find_empty(role, count_zeros=True) for role in precision_roles]
        draft = draft.exclude_rows(np.any(masks, axis=0), "not_estimable")
    return draft


def allow_fractions(draft: Draft, roles: list[str]) -> Draft:
    """Accept fractional counts on request, or if the sizes show that they are adjusted."""
    fractions = {role: draft[role].values % 1 > 0 for role in roles if is_count(role)}
    is_fractional = np.any(list(fractions.values()), axis=0)
    is_adjusted = np.any([mask for role, mask in fractions.items() if role[0] == "n"], axis=0)
    is_accepted = draft.options.adjusted_counts or (is_adjusted == is_fractional).all()
    if is_accepted and is_fractional.any():
        draft = draft.report_rows(is_fractional, "adjusted_counts")
        return draft.update_schema(allows_fractions=True)
    return draft


def _infer_conversions(draft: Draft, roles: list[str]) -> Draft:
    """Set the defaults that depend on the remaining rows, and note each layout's conversion."""
    schema = draft.schema
    match schema.layout:
        case "effects" if not schema.error_sources:
            return estimates.check_unknown_sigma(draft)
        case "effects" if schema.has_arm_rows:
            return draft.add_note("arm_difference")
        case "means":
            if is_default := schema.measure is None:
                check_one_scale(draft, roles, ("smd", "rom", "md"))
                draft = draft.update_schema(measure="md")
            return draft.add_note("means", measure=draft.schema.measure, is_default=is_default)
        case "proportions" if "proportion" in roles:
            default = 100 if (draft["proportion"].values > 1).mean() > 0.5 else 1
            stated = schema.denominator or parse_denominator(draft["proportion"].name)
            draft = draft.update_schema(denominator=stated or default)
            return draft.add_note("proportion", denominator=stated or default)
        case "logrank" | "one_mean":
            return draft.add_note(schema.layout, is_hazard_ratio=schema.measure == "hr")
    return draft


def check_one_scale(draft: Draft, roles: list[str], measures: tuple[str, ...]) -> None:
    """Reject a default mean difference if the SDs show that the studies use different scales."""
    sds = [
        draft[role].values * (np.sqrt(draft[f"n{role[2:]}"].values) if "se" in role else 1)
        for role in roles
        if role.startswith(("sd", "se"))
    ]
    sd = np.mean(sds, axis=0)[np.min(sds, axis=0) > 0]
    if sd.size and sd.max() > _MAX_SD_RATIO * sd.min():
        remedies = suggest_values("measure", measures)
        raise create_error("mixed_scales", remedies, min_sd=sd.min(), max_sd=sd.max())
