"""Give each study and each treatment of a network one name."""

import numpy as np
import pandas as pd

from ..cells import UNNAMED
from ..errors import check_size, create_error, describe_column_option, suggest_column
from ..schema import STUDY
from ..schemas.draft import Draft
from ..schemas.study_names import bind_study, derive_study_names, unify_labels
from ..schemas.totals import find_total_labels
from .graph import MAX_STUDIES, MAX_TREATMENTS


def name_studies(draft: Draft, treatments: list[str]) -> Draft:
    """Derive each row's study. Without a column for it, a row of three or more arms is a study."""
    if draft["study"].name in treatments:
        draft = draft.remove_roles("study")
    draft = bind_study(draft.set_candidates(arm=treatments))
    is_unnamed = np.all([draft.cells[name].find_words(UNNAMED) for name in treatments], axis=0)
    is_total = find_total_labels(draft.cells) & is_unnamed
    draft = derive_study_names(draft.exclude_rows(is_total, "total"))
    cells, rows = draft.cells, draft.cells.frame.index
    if draft.has_roles("study"):
        names = cells.frame[STUDY].str.strip()
        is_blank = draft["study"].find_words(UNNAMED) | (names == "").to_numpy()
        # A blank continues the study above, unless a filter removed that row.
        is_orphan = is_blank & ~np.isin(rows - 1, rows)
        cells.reject(is_orphan, draft["study"], "blank")
        draft = draft.add_note("continued_study") if is_blank.any() else draft
        names = names.mask(is_blank).ffill()
    elif len(treatments) > (1 if draft.is_disabled("study") else 2):
        names = pd.Series([f"row {row}" for row in rows], dtype="str")
    else:
        remedies = [suggest_column("study", "none", "if each row is a two-arm study")]
        option = describe_column_option("study")
        raise create_error("missing_studies", remedies[: len(treatments) - 1], option=option)
    draft, names = unify_labels(draft, names, "study")
    check_size(names.nunique(), "studies", minimum=1, limit=MAX_STUDIES)
    return draft.assign(STUDY, names)


def name_treatments(draft: Draft) -> Draft:
    """Bind the columns of treatments, with one spelling for each and "" where there is none."""
    roles = list(filter(draft.has_roles, ("arm", "comparator")))
    columns = [draft[role] for role in roles]
    names = pd.concat(c.text.mask(c.find_words(UNNAMED), "") for c in columns)
    draft, names = unify_labels(draft.bind(*roles), names, "treatment")
    check_size(names[names != ""].nunique(), "treatments", limit=MAX_TREATMENTS)
    for column, values in zip(columns, np.split(names.to_numpy(), len(columns)), strict=True):
        draft = draft.assign(column.name, values)
    return draft
