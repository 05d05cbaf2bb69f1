"""The wording of diagnostics about a network's design and likelihood."""

from . import Catalog


def _format_separation(names: list[str]) -> str:
    return (
        "Arms with no events, or only events, leave some effects unbounded, so the size of any "
        f"result that involves these rests on the priors: {', '.join(names)}."
    )


MESSAGES: Catalog = {
    "interaction": (
        "Every treatment has the same interaction against {reference}, so the terms change no "
        "other comparison. d describes the effects where every term is 0."
    ),
    "tau_not_identified": (
        "No comparison is replicated and the network has no loop, so the between-study SD rests on "
        "its prior."
    ),
    "separation": _format_separation,
}
