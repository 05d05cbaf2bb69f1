"""The known column headings, in lower case and without spaces or punctuation."""

from collections.abc import Iterable, Sequence

_split = str.split

RATIO_NAMES = {
    "or": "or oddsratio aor adjustedor petoor petooddsratio peto",
    "rr": "rr riskratio relativerisk adjustedrr",
    "hr": "hr hazardratio ahr adjustedhr",
    "irr": "irr rateratio incidencerateratio",
    "rom": "rom ratioofmeans responseratio",
    "ratio": "ratio prevalenceratio",
}
OTHER_NAMES = {
    "md": "md wmd meandifference meandiff",
    "smd": "smd g hedgesg cohensd stdmeandifference standardisedmeandifference "
    "standardizedmeandifference",
    "rd": "rd riskdifference",
    "effect": "difference diff",
    "correlation": "zcor fisherz fishersz zr",
    "proportion": "plo plogit",
    "rate": "irln",
}
MEASURE_BY_NAME = {w: m for m, words in (RATIO_NAMES | OTHER_NAMES).items() for w in _split(words)}
MEASURE_BY_NAME |= dict.fromkeys(("pr", "sir", "smr"), "ratio")  # too short to be headings
_RATIOS = _split(" ".join(RATIO_NAMES.values()))
_LOG_RATIOS = [*(log + ratio for log in ("log", "ln") for ratio in _RATIOS), "lor", "logodds"]
_DIFFERENCES = _split(" ".join(OTHER_NAMES.values()))
TREATED = _split(
    "t e ti ei trt tx treat treated treatment exp experimental int intervention exposed active"
)
CONTROL = _split(
    "c ci ctl ctrl con cont control controls placebo plac pbo sham comparator comparison unexposed "
    "untreated notreatment nointervention usualcare standardcare standardofcare treatmentasusual "
    "nocontact tau waitlist waitinglist vehicle"
)
_PERSON_TIME = _split(
    "persontime personyears personyrs patientyears persondays personmonths pyears pyrs py ptime "
    "timeatrisk yearsatrisk daysatrisk ti"
)
QUANTITIES = {
    "events": _split(
        "events event nevents cases deaths death responders successes pos positive r x xi e"
    ),
    "nonevents": _split("nonevents nonevent noevents noncases failures neg negative"),
    "n": _split("n ni total totals size samplesize participants patients randomised randomized"),
    "mean": ["mean", "m", "mi"],
    "sd": ["sd", "sdi", "stdev", "stddev", "std", "standarddeviation"],
    "se": ["se", "sem"],
    "time": ["time", "exposure", *_PERSON_TIME],
}
VISIT_TIMES = _split(
    "time timepoint month months week weeks wk day days hour hours minute minutes visit visitnum "
    "avisit avisitn ady wave occasion session period followup"
)
TIMES = [*VISIT_TIMES, *_split("date visitdate year years yr quarter age datetime timestamp")]
EFFECTS = _split("effect effectsize es estimate effectestimate est treatmenteffect beta coef")
PROPORTIONS = ["proportion", "prop", "prevalence"]
# Words that mark a column as the error of another, as in se_beta or OR.lb.
ERROR_WORDS = {
    "se": _split("se sei stderr stderror standarderror sterr sem"),
    "variance": _split("variance vi v var"),
    "lower": _split("lower low lo lb ll l lci lcl cistart conflow"),
    "upper": _split("upper high hi ub ul u uci ucl ciend confhigh"),
}
_METAFOR = {
    "events_t": "ai x1i", "nonevents_t": "bi", "n_t": "n1i", "mean_t": "m1i", "sd_t": "sd1i",
    "events_c": "x2i", "nonevents_c": "di", "n_c": "n2i", "mean_c": "m2i", "sd_c": "sd2i",
    "time_t": "t1i", "time_c": "t2i",
}  # fmt: skip
_REVMAN = {
    f"{heading}{number}": f"{quantity}_{arm}"
    for heading, quantity in (("events", "events"), ("total", "n"), ("mean", "mean"), ("sd", "sd"))
    for number, arm in ((1, "t"), (2, "c"))
}
# Names that have these roles only if the table has every name in the set.
CONTEXTUAL_NAMES = (
    ({"ai", "ci"}, {"ci": "events_c"}),
    ({"me", "mc", "se", "sc"}, {"se": "sd_t", "sc": "sd_c"}),
    ({"xi", "ti"}, {"ti": "exposure"}),
    ({"total1", "total2"}, _REVMAN),
    ({"num", "denom"}, {"num": "events", "denom": "n"}),
    ({"numerator", "denominator"}, {"numerator": "events", "denominator": "n"}),
    ({"result", "uncertainty"}, {"result": "y", "uncertainty": "se"}),
    (set("abcd"), {"a": "events_t", "b": "nonevents_t", "c": "events_c", "d": "nonevents_c"}),
)


def _join_pairs(first: Iterable[str], second: Sequence[str]) -> list[str]:
    """Join each pair in both orders, but two single letters in one, since TE is an effect."""
    pairs = [(a, b) for a in first for b in second]
    return [a + b for a, b in pairs] + [b + a for a, b in pairs if len(a + b) > 2]


_LIMIT = ["", "ci", "cl", "limit", "bound", "cilimit", "confidencelimit"]
_ANALYSES = ("analysis", "metaanalysis", "ma", "mainanalysis")
_FLAG = ["", "flag", "study", *(word + a for word in ("", "in", "from") for a in _ANALYSES)]
# For each role, groups of names in order of precedence. Two columns in one group are a tie.
_NAMES: dict[str, list[list[str]]] = {
    "study": [
        [name]
        for name in _split(
            "study slab studlab studyname studylabel studyorsubgroup author authors authoryear "
            "firstauthor authorname studyid trialname trial trialid paper paperid article "
            "articleid name label reference citation"
        )
    ],
    "subject": [
        ["subject", "subjectid", "usubjid"],
        _join_pairs(
            _split("subj subject patient participant person child animal"), ["", "id", "no"]
        ),
        ["id", "pid"],
        _join_pairs(_split("mouse rat pig chick volunteer"), ["", "id", "no"]),
    ],
    **{role: [] for role in ("within", "statistic", "direction", "imputation", "population")},
    "icc": [_split("icc intraclasscorrelation intraclustercorrelation intraclustercorr")],
    "design_effect": [["designeffect", "deff"]],
    "cluster_size": [_join_pairs(["clustersize"], ["", "mean", "average", "avg"])],
    "clusters": [_join_pairs(["clusters"], ["", "n", "no", "noof", "numberof", "total"])],
    "time": [["time"], ["timepoint"]],
    "exposure": [["exposure"], _PERSON_TIME[:-1]],
    "year": [["year", "studyyear", "yearofstudy", "publicationyear", "pubyear"]],
    "y": [
        ["y"],
        ["yi", "te", "givmean", "aval"],
        _LOG_RATIOS,
        [*EFFECTS, *_RATIOS, *_DIFFERENCES],
        ["d"],
        ["value", "response", "measurement", "score"],
    ],
    "se": [
        ["se"],
        [*ERROR_WORDS["se"], "givse", *_join_pairs(["se"], ["y", "te", *EFFECTS, *_DIFFERENCES])],
        ["sigma"],
    ],
    "se_log": [_join_pairs(["se"], ["log", "ln", *_LOG_RATIOS])],
    "variance": [
        ["variance", "vi"],
        ["v", *_join_pairs(["var"], ["", "y", "te", "oe", *EFFECTS, *_LOG_RATIOS])],
        ["varianceoe", "varianceofoe", "logrankvariance"],
    ],
    "lower": [_join_pairs(ERROR_WORDS["lower"], _LIMIT)],
    "upper": [_join_pairs(ERROR_WORDS["upper"], _LIMIT)],
    "interval": [["interval", "confidenceinterval", "ci"]],
    "level": [["cilevel", "conflevel", "confidencelevel"]],
    "o_minus_e": [_split("oe ome ominuse observedminusexpected obsminusexp obsexp logrankoe")],
    "correlation": [_split("correlation ri cor corr rho pearsonr pearsonsr")],
    "proportion": [PROPORTIONS],
    "arm": [
        ["arm"],
        ["treated", "treatment", "treat", "trt", "intervention"],
        ["group", "grp", "condition"],
    ],
    "comparator": [_split("comparator control ctrl controlgroup controltreatment versus vs")],
    "outcome": [["outcome", "outcomename", "outclab", "analysisname"], ["endpoint", "paramcd"]],
    "comparison": [
        ["comparison", "contrast", "complab"],
        _split("analysis table criterion adverseevent ae"),
    ],
    "subgroup": [["subgroup"]],
    "covariance": [["covariance"]],
    "rho": [],
    "measure": [["effectmeasure", "measure", "sm"], ["effecttype", "estype", "metric"]],
    "exclude": [_join_pairs(["exclude", "excluded", "exclusion", "excl", "omit"], _FLAG)],
    "include": [[*_join_pairs(["include", "included", "incl"], _FLAG), "useinanalysis", "anl01fl"]],
    **{q: [w[:1], w[1:]] for q, w in QUANTITIES.items() if q not in ("time", "se")},
    **{
        f"{quantity}_{arm}": [
            [quantity + arm],
            [*_join_pairs(words, arms), *_split(_METAFOR.get(f"{quantity}_{arm}", ""))],
        ]
        for quantity, words in QUANTITIES.items()
        for arm, arms in (("t", TREATED), ("c", CONTROL))
    },
}
ROLES = tuple(_NAMES)
ROLE_BY_NAME = {
    name: (role, rank)
    for role, groups in reversed(_NAMES.items())
    for rank, group in reversed(list(enumerate(groups)))
    for name in group
    if name != "post"  # not pos + t
}
DIRECT_ERROR_ROLES = ("se", "se_log", "variance")
ERROR_ROLES = (*DIRECT_ERROR_ROLES, "lower", "upper", "interval")
# A review's settings for a whole analysis, under the names of RevMan 5 and of data packages.
REVIEW_SETTINGS = {
    "type": ("datatype",),
    "measure": ("effectmeasure",),
    "swap": ("swapeventandnonevent",),
    "treated": ("grouplabel1", "experimentalgrouplabel"),
    "control": ("grouplabel2", "controlgrouplabel"),
    "level": ("studyconfidenceinterval", "studyci"),
    "totals": ("totals", "overallestimates"),
    "comparison": ("analysisgroupname",),
    "left": ("leftgraphlabel",),
    "right": ("rightgraphlabel",),
}
# The alternative sets of roles that describe one arm, in order of precedence.
COUNT_ROLES = (("events", "n"), ("events", "nonevents"))
RATE_ROLES = (("events", "exposure"), ("events", "time"))
MEAN_ROLES = (("mean", "sd", "n"), ("mean", "se", "n"))
ARM_ROLE_SETS = (*COUNT_ROLES, *RATE_ROLES, *MEAN_ROLES)
FIVE_NUMBERS = (  # the headings of a five-number summary, in increasing order
    "min minimum",
    "q1 p25 lq lowerquartile firstquartile iqrlower iqrlow",
    "median",
    "q3 p75 uq upperquartile thirdquartile iqrupper iqrhigh",
    "max maximum",
)
CORRELATIONS = _split("prepostcorrelation prepostcorr rprepost correlation corr cor rho ri r")
# Numbered columns that hold each row of its study's covariance matrix, as in metadat.
MATRIX_HEADING = "(?:v|cov|vcov)([0-9]{1,3})i?"
# Headings that may be a covariance or a correlation of errors, or else a covariate.
PAIRWISE_HEADINGS = {
    "covariance": "(?:within|sampling|error)?v?(?:cov|covar|covariance)(?:i|yi|12)?",
    "rho": "rho|(?:within|error|outcome)(?:study)?(?:rho|cor|corr|correlation)",
}

_DURATION = "((month|week|day|hour|minute)s?|wk|session|period)"
_PERIOD = "((minute|hour|day|night|week|month|year)s?|time|duration|length)"
# The topics of qualifiers' headings. A pattern matches a whole stem, or words joined by spaces.
HEADING_PATTERNS = {
    "comparison": "comparison|contrast|complab|analysis|table|criterion|adverseevent|ae",
    "visit": f"(?!{_DURATION}$)({'|'.join(VISIT_TIMES)})",
    "duration": _DURATION,
    "follow_up": r".*\b(fu|follow|followup|timepoint)\b.*",
    "statistic": r".*\b(sd|se|sem|error|varia\w+|dispersion|spread|report\w*|statistic|notes?"
    r"|comments?|remarks?)\b.*",
    "direction": r".*\b(direction|polarity|sign|revers\w+|flip\w*|invert\w*|better)\b.*",
    "unit": r".*\bunits?\b.*|avalu|per",
    "population": "(m?itt|fas|eff)fl",
    "exposure": f"{_PERIOD}(of|in|on|under)?(observ.*|atrisk|follow.*|study|expos.*|monitored"
    f"|recorded|covered)|(obs|observ.*|follow.*|fu|interval|period|window|diary|risk|exposure|n)"
    f"{_PERIOD}|.*(offset|denom).*",
    "covariance": "|".join([MATRIX_HEADING, *PAIRWISE_HEADINGS.values()]),
    "icc": r".*\bicc\b.*|intracl.*",
    "deff": r".*(deff\b|design ?effect).*",
    "include": "use|used|usable|keep|kept",
    "exclude": "drop|remove|removed|skip|ignore|discard",
    "eligible": "select|selected|eligible|valid",  # as often describe patients as rows
}
_BASELINE = r"base\W?line( (value|score)s?)?|before|pre(\W?(test|treatment|intervention))?"
_CHANGE = r"((is|mean) )?(change|delta|gain|cfb)( (score|value)s?| from baseline)?"
_UNCONVERTED = "(?!.*(convert|calculat|deriv|comput|estimated|imput|from))"
_DIRECTION = r".*\b(high|low|more|less|increase|decrease)\w*\W.*\b(better|worse|good|bad)\b.*"
# The kinds of qualifiers' cells. A pattern matches a whole cell in lower case.
CELL_PATTERNS = {
    "number": r"[0-9.,]+",
    "boolean": r"yes|y|true|t|x|ja|oui|no|n|false|f|nein|non|na|-|[01]([.,]0*)?",
    "pair": r".*(\b(vs|versus)\b|\w v\.? \w|[^\W\d] ?[:–-] ?[^\W\d]).*",
    "analysis": r"crude|.*adjusted.*|(uni|multi)varia\w+|itt|pp|per\W?protocol|intention.*",
    "baseline": _BASELINE,
    "change": _CHANGE,
    "time_point": rf"{_BASELINE}|{_CHANGE}|(post|after|final|end|.*follow\W?up).*|(short|medium"
    r"|long)\W?term|[0-9.]+\W?(day|week|month|year)s?|(day|week|month|year)\W?[0-9]+",
    "statistic": r".*\b(s\.?[de]m?|standard (deviation|error)s?|means?|medians?|ci|iqr|range)\b.*",
    "se": rf"{_UNCONVERTED}.*\b(s\.?e\.?m?|standard errors?)\b.*",
    "quantile": rf"{_UNCONVERTED}.*\b(medians?|ci|iqr|range)\b.*",
    "direction": rf"{_DIRECTION}|reversed?(\W(scale|scored|coded))?",
    "sign": rf"{_DIRECTION}|[+-]?1?|0|yes|no|y|n|x|true|false|up|down|normal|same"
    r"|(high|low|pos|neg|incr|decr|revers|invers)\w*",
    "unit": r".*\w/\w.*|[kmc]?[gm]|lbs?|%|percent|(per )?10[0,]+|(min|hour|day|week|month|year)s?",
    "imputed": r"(?!no)(.*\b)?([lbw]ocf|imputed|imputation|carried|interpolated)\b.*",
    "cluster": r"(is )?cluster(ed)?(\W(rct|trial|randomi[sz]ed).*)?|c-?rct",
}
