"""Find the column that names the studies, and derive one name for each study."""

import pandas as pd

from ..cell_table import Column
from ..headings import find_candidates
from ..schema import SAMPLE, STUDY
from ..spelling import normalize_label
from .draft import Draft

_YEAR = "[12][0-9]{3}"
_NUMBERED_STUDY = r"(?i)(?:study|exp|experiment)?[ .]*[0-9]{1,2}[a-z]?"
_MISSING_NAMES = ("NA", "N/A", "n/a", "#N/A", "-", ".")  # by case, since Na is a surname
_DITTO_MARKS = ('"', "''", "“", "”", "〃", "ditto", "Ditto")


def bind_study(draft: Draft) -> Draft:
    """Bind the column that names the studies: by its heading, or else the first that has names."""
    columns = [draft["study"]]
    if not draft["study"] and "study" not in draft.overrides:
        matched = {name for names in draft.candidates.values() for name in names}
        ids = draft.get_candidates("subject")
        columns = [column for column in ids if column.stem == "id" or _has_names(draft, column)]
        columns += [
            c for c in draft.cells.columns if c.name not in matched and _has_names(draft, c)
        ]
    if not any(columns):
        return draft
    return draft.set_candidates(study=[columns[0].name]).bind("study").set_label(columns[0])


def _has_names(draft: Draft, column: Column) -> bool:
    if draft.is_term(column) or column.is_numeric or (column.text == "").any():
        return False
    return column.text.is_unique or column.text.str.contains(rf"[^\W\d].*{_YEAR}").all()


def derive_study_names(draft: Draft) -> Draft:
    """Derive each row's study, and its sample, which differs if the user groups the studies."""
    if not (column := draft["study"]):
        return draft
    is_grouping = "study" in draft.overrides
    names = samples = _disambiguate_names(draft, column, is_grouping)
    finest = find_candidates(draft.cells.names).get("study", [column.name])[0]
    if is_grouping and finest != column.name:
        samples = names + " " + _disambiguate_names(draft, draft.cells[finest], is_grouping=False)
    return draft.assign(STUDY, names).assign(SAMPLE, samples)


def _disambiguate_names(draft: Draft, column: Column, is_grouping: bool) -> pd.Series:
    """Return the names in `column`, with a year, paper or trial added to keep studies distinct."""
    # A repeated NA must not make its rows one study.
    is_missing = column.text.isin(_MISSING_NAMES) & column.text.duplicated(keep=False)
    names = column.text.mask(is_missing | column.text.isin(_DITTO_MARKS), "")
    are_authors = "author" in column.stem
    has_repeats = names[names != ""].duplicated().any()
    if draft.is_canonical or (is_grouping and not are_authors):
        return names
    if are_authors or (has_repeats and draft["year"].find_varying(names, False).any()):
        years = draft["year"].text.str.removesuffix(".0")
        lacks_year = (names != "") & ~names.str.contains("[0-9]") & years.str.match(_YEAR)
        names = names.mask(lacks_year, names + " " + years)
    if not has_repeats or is_grouping:
        return names
    # Studies 1 and 2 of several papers, or several trials by one author in one year.
    are_numbered = names.str.fullmatch(_NUMBERED_STUDY).all()
    for other in draft.cells.columns:
        is_paper = are_numbered and other.stem in ("author", "authors", "paper", "article")
        if is_paper or (are_authors and other.stem in ("trial", "trialid", "studyid")):
            joined = other.text + ", " + names if is_paper else names + ", " + other.text
            names = names.mask(other.find_varying(names, False), joined)
    return names


def unify_labels(draft: Draft, labels: pd.Series, role: str) -> tuple[Draft, pd.Series]:
    """Give the spellings of one name the most frequent of them, whatever the order of rows."""
    spellings: dict[str, list[str]] = {}
    counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    for label in counts.index.tolist():
        spellings.setdefault(normalize_label(label), []).append(label)
    if not (merged := [names for names in spellings.values() if names[1:]]):
        return draft, labels
    replacements = {name: names[0] for names in merged for name in names}
    draft = draft.add_note("merged_spellings", "warning", role=role, spellings=merged)
    return draft, labels.replace(replacements)


def unify_study_names(draft: Draft) -> Draft:
    """Give each study and each sample one spelling."""
    if draft.is_canonical or draft.is_export or not draft.cells[STUDY]:
        return draft
    samples = unify_labels(draft, draft.cells.frame[SAMPLE], "study")[1]
    draft, names = unify_labels(draft, draft.cells.frame[STUDY], "study")
    return draft.assign(STUDY, names).assign(SAMPLE, samples)


def report_unnamed_studies(draft: Draft) -> Draft:
    """Warn about rows without a name among named ones, as merged cells leave in a CSV file."""
    is_unnamed = (draft.cells[STUDY].text == "").to_numpy()
    return draft if is_unnamed.all() else draft.report_rows(is_unnamed, "unnamed_rows", "warning")
