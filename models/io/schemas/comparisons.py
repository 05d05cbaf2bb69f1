"""Choose the treated and the control arms, from the options or from unambiguous names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from ...messages import Remedy
from ..errors import create_error, suggest_values
from ..headings import match_name, normalize_name, split_words
from ..options import Options
from ..vocabulary import CONTROL, TREATED

type Comparison = tuple[tuple[str, ...], tuple[str, ...]]  # the treated and the control arms

_MAX_ARMS = 50  # of one study, for listing its pairs
_INACTIVE = (
    *CONTROL,
    *("none", "saline", "notherapy", "routinecare", "standardtherapy", "standardtreatment"),
    *("usualtreatment", "supportivecare", "bestsupportivecare", "soc"),
)


def _normalize_arm(name: str) -> str:
    return normalize_name(name).removesuffix("group").removesuffix("arm")


def _is_control(name: str) -> bool:
    """Any placebo is a control, unless it is combined with a treatment."""
    words = set(split_words(name.replace("+", " plus ")))
    is_placebo = words & {"placebo", "sham"} and not words & {"plus", "and", "with", "then", "vs"}
    return _normalize_arm(name) in _INACTIVE or bool(is_placebo)


def find_controls(names: Iterable[str]) -> set[str]:
    """Return the arms whose names identify a control. C is one beside T or E, but not beside A."""
    names = set(names)
    allows_initials = len(names) == 2 and any(_normalize_arm(name) in TREATED for name in names)
    controls = {name for name in names if all(map(_is_control, name.split("/")))}
    return {name for name in controls if len(_normalize_arm(name)) > 2 or allows_initials}


def choose_comparison(
    options: Options, studies: Sequence[Sequence[str]], other_remedies: Sequence[Remedy] = ()
) -> Comparison:
    """Return the comparison, given the arms of each study. An error offers `other_remedies` too."""
    arms = list(dict.fromkeys(name for study in studies for name in study))
    treated, control = (_match_arm(options, keyword, arms) for keyword in ("treated", "control"))
    other_remedies = () if treated else other_remedies
    if treated & control:
        raise create_error("same_arm", arms=list(treated))
    others = {name for study in studies if treated <= set(study) for name in study} - treated
    controls = find_controls(others | treated) - treated
    if control:
        treated = treated or set(arms) - control
    elif treated and (len(others) == 1 or others == controls):
        control = others
    elif not treated and controls and len(others - controls) == 1:
        treated, control = others - controls, controls
    if control:
        return tuple(sorted(treated)), tuple(sorted(control))
    pairs: Counter[tuple[str, str]] = Counter()
    for study in studies:
        ordered = sorted(dict.fromkeys(study), key=lambda a: (a not in treated, a in controls))
        for pair in combinations(ordered[:_MAX_ARMS], 2):
            if treated <= set(pair):
                pairs[pair[::-1] if pair[::-1] in pairs else pair] += 1
    if len(pairs) < 2:
        remedies = suggest_values("treated", next(iter(pairs), ()))
        raise create_error("ambiguous_treated", [*remedies, *other_remedies], arms=arms)
    remedies = [
        Remedy({"treated": first, "control": second}, f"(studies: {count})")
        for (first, second), count in pairs.most_common(40)
    ]
    if controls and not treated:
        remedies.append(Remedy({"control": min(controls)}, "to pool every other arm against it"))
    raise create_error("several_comparisons", [*remedies, *other_remedies])


def _match_arm(options: Options, keyword: str, arms: list[str]) -> set[str]:
    if (name := getattr(options, keyword)) is None:
        return set()
    if len(matches := match_name(str(name), arms)) != 1:
        remedies = suggest_values(keyword, arms)
        raise create_error("unknown_arm", remedies, option=options.describe(keyword), arms=arms)
    return set(matches)
