"""The wording of the warnings on a review's results."""

from dpzoo.models.messages import Option

from . import Catalog

_UNNAMED_MEASURES = {
    "hr": ("The file gives O - E and V, which are taken to be of a hazard ratio", "or"),
    "ratio": ("The file does not say which ratio this is", "hr"),
    "effect": ("The file does not say what these estimates measure", "md"),
}


def _format_unnamed_measure(key: str) -> str:
    text, example = _UNNAMED_MEASURES[key]
    return f"{text}. An option such as {Option('measure', f'OUTCOME={example}')} names the measure."


MESSAGES: Catalog = {
    "unnamed_measure": _format_unnamed_measure,
    "capped_risk": "The absolute effect is capped where the treated risk reaches 1,000 per 1,000.",
    "corrected_study": (
        "The study's table has an empty cell, so 0.5 was added to each cell, and the confidence "
        "interval is approximate."
    ),
    "several_rows": (
        "The study has several rows, which are taken as independent and combined by inverse "
        "variance."
    ),
}
