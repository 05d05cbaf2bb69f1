"""Detect arms and studies that a network's table gives twice."""

import numpy as np
import pandas as pd

from ...messages import Remedy
from ..errors import suggest_column
from ..schema import STUDY
from ..schemas.comparisons import find_controls
from ..schemas.draft import Draft
from ..schemas.duplicates import MAX_COINCIDENCE, PUBLICATION, count_possibilities
from ..schemas.qualifiers import create_mixed_error, find_separating_columns
from .graph import find_components
from .layouts import IS_BASELINE, SOURCE_ROW


def _get_arms(draft: Draft, roles: list[str]) -> pd.DataFrame:
    """Return each row's study, treatment and `roles`. A pair's treatment is both its names."""
    names = [draft[role].text for role in ("arm", "comparator") if draft.has_roles(role)]
    treatments = ["\0".join(sorted(row)) for row in zip(*names, strict=True)]
    columns = {"study": draft.cells.frame[STUDY].to_numpy(), "treatment": treatments}
    return pd.DataFrame(columns | {role: draft[role].values for role in roles})


def exclude_arm_totals(draft: Draft, roles: list[str]) -> Draft:
    """Exclude an arm called Total whose counts are the sums of its study's other arms."""
    arms = _get_arms(draft, [role for role in roles if role in ("events", "n")])
    counts, studies = arms.drop(columns=["study", "treatment"]), arms["study"]
    is_sum = (2 * counts == counts.groupby(studies).transform("sum")).all(axis=1)
    is_labelled = arms["treatment"].str.fullmatch(r"(?i)total|overall|all( patients| arms)?")
    return draft.exclude_rows((is_sum & is_labelled & (counts.size > 0)).to_numpy(), "total")


def resolve_repeats(draft: Draft, roles: list[str]) -> Draft:
    """Reject patients who would count twice. `columns={"comparison": "none"}` keeps every arm."""
    if draft.is_canonical:
        return draft
    arms, is_checked = _get_arms(draft, roles), "comparison" not in draft.overrides
    keys = [arms["study"], arms["treatment"]]
    if SOURCE_ROW in draft.cells.frame:
        keys[1] = keys[1].groupby(draft.cells.frame[SOURCE_ROW].to_numpy()).transform("sum")
        keys.append(arms["treatment"])
    if is_checked and not draft.is_disabled("time"):
        for column in find_separating_columns(draft, keys, minimum=0.3):
            raise create_mixed_error("comparison", column, "results of the same patients")
    if SOURCE_ROW in draft.cells.frame:
        draft = _merge_rows(draft, roles)
    if is_checked and (is_copy := _find_copies(draft, roles)).any():
        if "y" in roles:  # small studies with equal counts have equal estimates
            draft = draft.report_rows(is_copy, "repeated_rows", "warning")
        else:
            remedy = suggest_column("comparison", "none", "if the patients differ")
            draft = draft.reject_cells(is_copy, draft[roles[0]], "repeated_row", remedy)
    # Among contrasts, two studies with one name have two baselines, or lack pairs.
    if is_checked and not (draft.has_roles("comparator") or IS_BASELINE in draft.cells.frame):
        draft = _reject_shared_names(draft)
    is_repeat = _get_arms(draft, []).duplicated(keep=False).to_numpy() & (not draft["comparator"])
    return draft.report_rows(is_repeat, "repeated_treatments", "warning")


def _suggest_ids(draft: Draft) -> list[Remedy]:
    """Offer as the study each column of ids that separates rows with one name."""
    columns = map(draft.cells.find_column, ("id", "studyid", "trialid"))
    varying = [column for column in columns if column.find_varying(draft.cells.frame[STUDY]).any()]
    return [suggest_column("study", c.name) for c in varying if min(c.sizes.values()) > 1]


def _merge_rows(draft: Draft, roles: list[str]) -> Draft:
    """Keep one copy of the arms that the rows of a multi-arm study share, as its pairs do."""
    arms, rows = _get_arms(draft, roles), draft.cells.frame[SOURCE_ROW].to_numpy()
    studies, arm_keys = arms["study"], [arms["study"], arms["treatment"]]
    row_counts = pd.Series(rows).groupby(arm_keys).transform("nunique")
    versions = (~arms.duplicated()).groupby(arm_keys).transform("sum")
    is_invalid = (row_counts > 1) & (versions > 1)
    has_rows = pd.Series(rows).groupby(studies).transform("nunique") > 1
    for _, study in arms[has_rows].groupby("study"):
        if "y" in roles or len(find_components(rows[study.index], study["treatment"])) > 1:
            is_invalid[study.index] = True
    is_invalid = is_invalid.groupby(studies).transform("any").to_numpy()
    is_copy = (arms.duplicated() & (row_counts > 1)).to_numpy()[~is_invalid]
    draft = draft.reject_cells(is_invalid, draft["arm"], "conflicting_rows", *_suggest_ids(draft))
    return draft.report_rows(is_copy, "merged_arms").select_rows(~is_copy)


def _find_copies(draft: Draft, roles: list[str]) -> np.ndarray:
    """Return the arms that recur in one publication, and arms or studies unlikely to recur."""
    arms = _get_arms(draft, roles)
    studies, values = arms["study"], arms.drop(columns="study")
    is_complete = values.notna().all(axis=1)
    is_copy = arms.duplicated() & is_complete
    if values[is_complete].duplicated().any():
        evidence = pd.Series(np.log(count_possibilities(arms[roles])))
        threshold = np.log(max(len(arms) ** 2 / 2, 10) / MAX_COINCIDENCE)
        if "y" not in roles:
            sources = studies.str.extract(PUBLICATION)[0].fillna(studies)
            is_copy |= values.assign(source=sources).duplicated() & is_complete
            is_copy |= values.duplicated() & is_complete & (evidence > threshold)
        contents = (
            pd.util.hash_pandas_object(values, index=False).groupby(studies, sort=False).sum()
        )
        is_specific = evidence.groupby(studies).transform("sum") > threshold
        is_copy |= studies.map(contents.duplicated()) & is_specific
    return is_copy.to_numpy()


def _reject_shared_names(draft: Draft) -> Draft:
    """Reject a study whose repeated treatments suggest two studies with one name.

    The evidence is that all its treatments repeat, or its control does, or that its rows are
    apart in a table whose other studies' rows are adjacent.
    """
    arms = _get_arms(draft, [])
    studies, is_repeat = arms["study"], arms.duplicated(keep=False) & (arms["treatment"] != "")
    is_apart = (studies != studies.shift()).groupby(studies).transform("sum") > 1
    is_apart &= studies[is_apart].nunique() <= studies.nunique() / 4
    is_control = arms["treatment"].isin(find_controls(arms["treatment"]))
    is_shared = is_repeat.groupby(studies).transform("all")
    is_shared &= arms.groupby("study")["treatment"].transform("nunique") > 1
    is_shared |= (is_repeat & (is_apart | is_control)).groupby(studies).transform("any")
    remedy = suggest_column("comparison", "none", "if these are the arms of one study")
    remedies = [*_suggest_ids(draft), remedy]
    return draft.reject_cells(is_shared.to_numpy(), draft["arm"], "shared_name", *remedies)
