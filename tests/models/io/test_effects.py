"""Estimates with a standard error, a variance or an interval, and their scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_exclusions, get_notes

Z95, Z90 = 1.959963984540054, 1.6448536269514722
Y, SE = np.array([-0.6, 0.2, -0.1]), np.array([0.3, 0.5, 0.2])
LOWER, UPPER = Y - Z95 * SE, Y + Z95 * SE
RATIO = np.exp([Y, LOWER, UPPER])


def format_csv(header, *columns):
    rows = zip("ABC", *columns, strict=True)
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize(
    ("text", "options", "scale"),
    [
        (format_csv("slab,yi,sei", Y, SE), {}, "identity"),
        (format_csv("study,yi,vi", Y, SE**2), {}, "identity"),
        (format_csv("studlab,TE,seTE", Y, SE), {}, "identity"),
        (format_csv("Trial,Effect size,Std. Error", Y, SE), {}, "identity"),
        (format_csv("study,mean,se", Y, SE), {}, "identity"),
        (format_csv("study,y,ci.lb,ci.ub", Y, LOWER, UPPER), {}, "identity"),
        (format_csv("study,y,Lower 95% CI,Upper 95% CI", Y, LOWER, UPPER), {}, "identity"),
        (format_csv("study,y,lower90,upper90", Y, Y - Z90 * SE, Y + Z90 * SE), {}, "identity"),
        (format_csv("who,a,b", Y, SE), {"columns": {"y": "a", "se": "B"}}, "identity"),
        (
            format_csv("study,y,se,v2", Y, 9 * SE, SE**2),
            {"columns": {"variance": "v2"}},
            "identity",
        ),
        (format_csv("study,y,se", Y, SE), {"scale": "log_ratio"}, "log_ratio"),
        (format_csv("study,log(OR),SE", Y, SE), {}, "log_ratio"),
        (format_csv("study,Effect (log HR),SE", Y, SE), {}, "log_ratio"),
        (format_csv("study,yi,vi,measure", Y, SE**2, ["OR"] * 3), {}, "log_ratio"),
        (format_csv("study,y,lower,upper", *RATIO), {"scale": "ratio"}, "log_ratio"),
        (format_csv("study,Hazard ratio,LCL,UCL", *RATIO), {}, "log_ratio"),
        (
            format_csv("study,OR,se,lower,upper", RATIO[0], SE * RATIO[0], *RATIO[1:]),
            {},
            "log_ratio",
        ),
        (format_csv("study,logOR,lower,upper", Y, *RATIO[1:]), {}, "log_ratio"),
        (format_csv("study,OR,SE(logOR)", RATIO[0], SE), {}, "log_ratio"),
        (format_csv("study,OR,se", RATIO[0], SE), {"columns": {"se_log": "se"}}, "log_ratio"),
        (format_csv("study,OR,lower,upper,logOR,se", *RATIO, Y, SE), {}, "log_ratio"),
        (
            format_csv("study,RR (95% CI)", [f"{y} ({a} to {b})" for y, a, b in RATIO.T]),
            {},
            "log_ratio",
        ),
        (
            format_csv("study,RR,95% CI", RATIO[0], [f"{a}–{b}" for _, a, b in RATIO.T]),
            {},
            "log_ratio",
        ),
        (
            format_csv(
                "study,MD,CI", Y, [f'"[{a}, {b}]"' for a, b in zip(LOWER, UPPER, strict=True)]
            ),
            {},
            "identity",
        ),
    ],
)
def test_estimate_layouts_give_the_same_table(read_text, text, options, scale):
    table = read_text(text, **options)
    assert list(table["study"]) == list("ABC")
    assert_allclose(table[["y", "se"]].T, [Y, SE], rtol=1e-12)
    assert table.attrs["scale"] == scale


def test_notes_list_renamed_columns(read_text):
    note = get_notes(read_text(format_csv("slab,yi,vi,dose", Y, SE**2, SE)))["renamed_columns"]
    assert note.fields["roles"] == {"study": "slab", "y": "yi", "variance": "vi"}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (format_csv("study,y,lower,upper", *RATIO), {}, "ambiguous_scale"),
        (format_csv("study,y,se,lower,upper", RATIO[0], SE, *RATIO[1:]), {}, "ambiguous_scale"),
        ("y,lower,upper\n1.02,0.99,1.05\n0.98,0.96,1.00", {}, "ambiguous_scale"),
        (format_csv("study,y,lower,upper", *RATIO), {"scale": "log_ratio"}, "conflicting_scale"),
        (format_csv("study,logOR,se", Y, SE), {"scale": "ratio"}, "conflicting_scale"),
        (format_csv("study,MD,lower,upper", Y, *RATIO[1:]), {}, (2, "MD", "outside_interval")),
        (format_csv("study,OR,se", RATIO[0], SE), {}, "ambiguous_ratio_error"),
        (format_csv("study,y,se_log", RATIO[0], SE), {}, "ambiguous_scale"),
        (
            format_csv("study,y,lower,upper", Y, LOWER, UPPER),
            {"scale": "ratio"},
            (2, "y", "too_small"),
        ),
        (format_csv("study,y,lower,upper", Y, UPPER, LOWER), {}, (2, "upper", "limits_reversed")),
        (format_csv("study,y,lower", Y, LOWER), {}, "missing_column"),
        (format_csv("study,yi,vi,measure", Y, SE, ["OR", "MD", "OR"]), {}, "mixed_measures"),
        (format_csv("study,OR,RR,lower,upper", RATIO[0], *RATIO), {}, "ambiguous_column"),
        (format_csv("study,y,se", Y, SE), {"scale": "ration"}, "invalid_option"),
        (format_csv("study,y,se", Y, SE), {"columns": {"see": "se"}}, "invalid_option"),
        (format_csv("study,y,se", Y, SE), {"columns": {"se": "sse"}}, "unknown_column"),
        (format_csv("study,y,se", Y, SE), {"outcome": "death"}, "inapplicable_option"),
        (format_csv("study,y,se", Y, SE), {"treated": "1"}, "inapplicable_option"),
        (format_csv("study,MD,se", Y, SE), {"measure": "smd"}, "inapplicable_option"),
        (format_csv("study,z,se", Y, SE), {}, "missing_column"),
        (format_csv("study,y,se", Y, [""] * 3), {}, (4, "se", "blank")),
        ("study,y,se\nA,,\n", {}, "empty_column"),
    ],
)
def test_invalid_estimates_are_rejected(get_causes, text, options, cause):
    assert cause in get_causes(text, **options)


def test_positive_differences_are_not_ratios(read_text):
    table = read_text(format_csv("study,y,lower,upper", Y + 1.5, LOWER + 1.5, UPPER + 1.5))
    assert_allclose(table["se"], SE)
    assert table.attrs["scale"] == "identity"


def test_estimates_near_one_give_a_warning(read_text):
    assert "possible_ratios" in get_notes(read_text(format_csv("study,y,se", RATIO[0], SE)))


@pytest.mark.parametrize("name", ["sse", "s_err", "sd", "fehler", "n"])
def test_possible_error_column_is_rejected(read_text, get_error, name):
    text = format_csv(f"study,y,{name}", Y, SE)
    assert (get_error(text).code, get_error(text).fields) == ("missing_errors", {"columns": [name]})
    assert list(read_text(text, columns={"se": "none"})) == ["study", "y", name]
    assert list(read_text(text, columns={"se": name})["se"]) == list(SE)


def test_disabled_error_column_is_not_a_covariate(read_text):
    assert "se" not in read_text(format_csv("study,y,se", Y, SE), columns={"se": "none"})


def test_missing_errors_give_unknown_sigma(read_text):
    table = read_text(format_csv("study,y,year,country", Y, [1990, 1991, 1992], ["UK", "UK", "US"]))
    assert list(table) == ["study", "y", "year", "country"]
    assert "unknown_sigma" in get_notes(table)


def test_error_lists_every_invalid_cell(get_causes):
    assert get_causes("study,y,se\nA,1,0\nB,high,1\nC,1,-2\nD,,1\nE,inf,1\nF,1,1\n") == [
        (2, "se", "too_small"),
        (3, "y", "not_number"),
        (4, "se", "too_small"),
        (5, "y", "blank"),
        (6, "y", "not_number"),
    ]


def test_error_text_is_truncated_with_a_count(get_error):
    lines = str(get_error("y,se\n" + "1,0\n" * 200)).splitlines()
    assert "table.csv" in lines[0] and "row 51: se is '0'" in lines[-2] and "150" in lines[-1]


def test_repeated_study_names_are_preserved(read_text):
    table = read_text("study,y,se\nA,1,1\nA (1),2,1\nA,-3,1\n,4,1\n")
    assert list(table["study"]) == ["A", "A (1)", "A", "row 5"]


def test_author_names_include_the_year(read_text):
    table = read_text("trial,author,year,yi,vi\n1,Aronson,1948,-1,1\n2,Comstock,1974,0,1\n")
    assert list(table["study"]) == ["Aronson 1948", "Comstock 1974"]


@pytest.mark.parametrize(
    "name", ["Total", "Overall", "Pooled estimate", "RE Model", "Total (95% CI)"]
)
def test_pooled_row_is_excluded(read_text, name):
    table = read_text(format_csv("study,y,se", Y, SE) + f"\n{name},-0.2,0.15")
    assert list(table["study"]) == list("ABC")
    assert get_exclusions(table) == {"total": [5]}


@pytest.mark.parametrize("name", ["TOTAL 2015", "Total (2015)", "Allen", "Sumner"])
def test_study_with_a_similar_name_is_kept(read_text, name):
    assert len(read_text(format_csv("study,y,se", Y, SE) + f"\n{name},-0.2,0.15")) == 4
