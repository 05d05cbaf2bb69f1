"""Detect patients who would be counted twice, from the numbers as well as the labels."""

import numpy as np
import pandas as pd

from ..cells import fill_down
from ..errors import create_error, suggest_column, suggest_values
from ..schema import IS_REVERSED, SAMPLE, STUDY, TRIAL
from .draft import Draft
from .qualifiers import create_mixed_error, find_separating_columns

MAX_COINCIDENCE = 0.01  # the expected number of chance matches below which a match is evidence
# The part of a label that "Li 2012a" and "Li 2012b", or "Li, low dose" and "Li, high dose", share.
PUBLICATION = r"(?i)^(.*?[12][0-9]{3}|(?!study|trial|exp|arm|site)[^\W\d]{2,}(?=[\W_]+[^\W\d]))"
_METHODS = {  # of counting a shared control arm
    "combine": "to combine the treated arms",
    "split": "to divide the control arm among them",
    "covariance": "to keep them, with their estimates' covariance",
    "separate": "if the patients differ",
}


def count_possibilities(frame: pd.DataFrame) -> np.ndarray:
    """Return each row's product of significant digits: 133 x 2 for 13.3 and 20.

    Its inverse approximates the probability that an unrelated row has the same numbers.
    """
    digits = frame.map(lambda v: f"{abs(v):.6f}".replace(".", "").strip("0") if v == v else "")
    return np.array([np.prod([float(d or 1) for d in set(row)]) for row in digits.to_numpy()])


def find_sample_column(draft: Draft) -> Draft:
    """Take as the study a column whose repeated values each repeat one sample size."""
    size, label = draft["n"] or draft["n_t"], draft["study"]
    if not size or "study" in draft.overrides or draft.is_export or draft.is_canonical:
        return draft
    for column in draft.unmatched_columns:
        rows = pd.DataFrame({"id": column.text.to_numpy(), "n": size.values})
        is_repeat = rows.duplicated("id") & (rows["id"] != "")
        samples = rows.drop_duplicates()
        is_key = samples["id"].is_unique and 2 * samples["n"].nunique() > max(len(samples), 2)
        if column.is_numeric or not is_key:
            continue
        if label:  # repeats that the labels already group are no evidence
            is_repeat &= ~rows.assign(n=label.text.to_numpy()).duplicated()
        evidence = np.log(count_possibilities(rows.loc[is_repeat, ["n"]])).sum()
        if evidence > -np.log(MAX_COINCIDENCE) * (2 if label else 1):
            if not label:
                return draft.propose("study", [column]).bind("study").set_label(column)
            remedies = [suggest_column("study", c.name) for c in (column, label)]
            raise create_error("shared_samples", remedies, column=column.name, label=label.name)
    return draft


def resolve_duplicates(draft: Draft, roles: list[str]) -> Draft:
    """Reject repeated rows and sizes, and group the rows that share a control arm."""
    if draft.schema.has_arm_rows or len(roles) < 2 or draft.is_canonical:
        return draft
    numbers = pd.DataFrame({role: draft[role].values for role in roles})
    samples = pd.Series(draft.sample_ids)
    is_repeat = numbers.assign(sample=samples).duplicated() & numbers.notna().all(axis=1)
    is_checked = not (draft.is_export or "comparison" in draft.overrides)
    has_arm_sizes = draft.schema.layout == "counts" and "n_t" in roles
    if is_checked and has_arm_sizes and not draft.options.fixed:
        keys = [samples, numbers["n_t"], numbers["n_c"]]
        for column in find_separating_columns(draft, keys, minimum=0.3):
            raise create_mixed_error("comparison", column, "results of the same patients")
    # Equal estimates are common, since small studies often have equal counts.
    is_checked &= draft.schema.layout != "effects"
    if is_checked and (is_copy := numbers.duplicated().to_numpy() & _is_improbable(numbers)).any():
        remedy = suggest_column("comparison", "none", "if the patients differ")
        draft = draft.reject_cells(is_copy, draft[roles[0]], "repeated_row", remedy)
        return resolve_duplicates(draft, roles)
    draft = draft.report_rows(is_repeat.to_numpy(), "repeated_rows", "warning")
    if any(role.endswith("_c") for role in roles):
        return _group_shared_controls(draft, numbers)
    may_share = samples.duplicated() & ~is_repeat & (len(draft.schema.treated) > 1)
    return draft.report_rows(may_share.to_numpy(), "shared_control", "warning")


def _is_improbable(numbers: pd.DataFrame) -> np.ndarray:
    """Return the rows whose `numbers` are unlikely to recur by chance in a table of this size."""
    pair_count = len(numbers) * (len(numbers) - 1) / 2
    is_specific = count_possibilities(numbers) * MAX_COINCIDENCE > max(pair_count, 10)
    return is_specific & numbers.notna().all(axis=1).to_numpy()


def _group_shared_controls(draft: Draft, numbers: pd.DataFrame) -> Draft:
    """Give one `TRIAL` to the rows that have the same control arm and different treated arms."""
    cells, method = draft.cells, draft.options.shared_control
    is_reversed = cells.get_derived(IS_REVERSED, 0) == 1
    first, second = (numbers.filter(regex=f"{suffix}$").to_numpy() for suffix in ("_t", "_c"))
    controls = pd.DataFrame(np.where(is_reversed[:, None], first, second))
    # A row without a name may continue the study above it.
    labels = fill_down(pd.Series(cells.get_derived(SAMPLE, ""), dtype="str").str.strip())
    sources = labels if draft.is_export else labels.str.extract(PUBLICATION)[0].fillna(labels)
    sources = sources.mask(sources == "", "\0" + sources.index.astype(str))
    is_improbable = _is_improbable(controls) & (not draft.is_export)
    keys = controls.assign(source=sources.mask(is_improbable, ""))
    is_repeat = numbers.assign(source=keys["source"]).duplicated(keep=False)
    is_eligible = ~is_repeat & controls.notna().all(axis=1)
    groups = keys.groupby(list(keys), sort=False).ngroup().where(is_eligible, -1 - keys.index)
    draft = draft.update_schema(shared_control="separate" if method else None)
    if method == "separate" or not (is_shared := groups.duplicated(keep=False).to_numpy()).any():
        return draft
    rows = cells.list_rows(is_shared)
    if method is None:
        if draft.is_export:  # its authors may have split the arm already
            return draft.add_note("shared_control", "warning", rows=rows)
        if sources.groupby(groups).nunique().max() > 1:
            remedies = suggest_values("shared_control", _METHODS)
            raise create_error("shared_control", remedies, rows=rows)
        method = "combine"
        terms = filter(draft.is_term, cells.columns)
        if any(column.find_varying(groups).any() for column in terms):
            # Split counts keep their exact likelihood.
            method = "covariance" if draft.schema.layout == "means" else "split"
    if method == "covariance":  # the table becomes one of estimates, and each group needs a study
        names = pd.Series(cells.get_derived(STUDY, ""), dtype="str")
        first_rows = pd.Series(cells.frame.index).groupby(groups).transform("first")
        draft = draft.assign(STUDY, names.mask(names == "", "row " + first_rows.astype(str)))
        measure = draft.schema.measure or ("or" if draft.schema.layout == "counts" else None)
        draft = draft.update_schema(model="normal_location", measure=measure)
    if studies := draft.cells[STUDY]:
        shared_names = sources.groupby(groups).transform("first").array
        draft = draft.assign(STUDY, studies.cells.mask(studies.find_varying(groups), shared_names))
    draft = draft.assign(TRIAL, groups).update_schema(shared_control=method)
    return draft.add_note(f"{method}_control", "warning", rows=rows)
