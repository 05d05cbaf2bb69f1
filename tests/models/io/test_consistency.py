"""Columns that state the same quantity must agree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_notes

COUNTS = "study,ai,n1i,ci,n2i,{},lower,upper // A,10,100,20,100,{} // B,30,100,40,100,{}"
ADJUSTED = ("0.9,0.45,1.8", "1.2,0.6,2.4")


@pytest.mark.parametrize(
    "text",
    [
        "study,y,se,var // A,0.1,0.2,4 // B,0.2,0.1,5",
        "study,y,se,lower,upper // A,0.5,0.2,0.1,0.9 // B,0.2,1.9,-0.2,0.6",
    ],
)
def test_disagreeing_errors_are_rejected(read_text, get_causes, text):
    assert (3, "se", "errors_disagree") in get_causes(text)
    assert read_text(text, columns={"se": "se"})["se"][0] == 0.2


def test_rounding_differences_are_accepted(read_text):
    assert len(read_text("study,yi,vi,sei // A,-0.06,0.001,0.027 // B,0.1,0.04,0.19")) == 2


def test_error_source_can_differ_by_row(read_text):
    table = read_text("study,y,se,lower,upper // A,0.5,,-1.46,2.46 // B,0.2,0.3,,")
    assert_allclose(table["se"], [1, 0.3], atol=1e-4)


@pytest.mark.parametrize(
    "names", ["beta,se_beta,beta_ln,se_beta_ln", "yi,sei,yi_iq,sei_iq", "TE,seTE,other,other_se"]
)
def test_estimate_uses_its_matching_error(read_text, get_causes, names):
    text, y = f"study,{names} // A,-6.9,2.3,-3,1 // B,-4.6,1.84,-2,0.8", names.split(",")[2]
    assert list(read_text(text, columns={"y": y})["se"]) == [1, 0.8]
    assert "foreign_error" in get_causes(text.replace(names.split(",")[3], "z"), columns={"y": y})


@pytest.mark.parametrize(
    ("header", "row", "z"),
    [
        ("HR,Lower 97.5% CI,Upper 97.5% CI", "1,0.5,2", 2.2414),
        ("HR,lower_2.5,upper_97.5", "1,0.5,2", 1.96),
        ("HR (99% CI)", "1 (0.5-2)", 2.5758),
        ("HR", "1 (90% CI 0.5 to 2)", 1.6449),
        ("HR,lower,upper,CI level", "1,0.5,2,0.99", 2.5758),
        ("Adjusted OR,OR lower,OR upper", "1,0.5,2", 1.96),
    ],
)
def test_interval_uses_its_stated_level(read_text, header, row, z):
    table = read_text(f"study,{header} // A,{row} // B,{row}")
    assert_allclose(table["se"], np.log(4) / (2 * z), rtol=1e-4)


def test_hazard_ratios_take_precedence_over_counts(read_text):
    text = COUNTS.format("HR", *ADJUSTED)
    assert read_text(text).attrs["measure"] == "hr"
    assert_allclose(read_text(text)["y"], np.log([0.9, 1.2]))
    assert list(read_text(text, measure="rr")["events_t"]) == [10, 30]


def test_estimates_inconsistent_with_counts_are_rejected(read_text, get_causes):
    text = COUNTS.format("OR", *ADJUSTED)
    assert "estimates_disagree" in get_causes(text)
    assert_allclose(read_text(text, columns={"y": "OR"})["y"], np.log([0.9, 1.2]))
    assert read_text(text, columns={"y": "none"}).attrs["model"] == "binary_meta"


def test_measure_is_inferred_from_values(read_text):
    means = "study,n1i,m1i,sd1i,n2i,m2i,sd2i,{},se // A,50,3,2,50,4,2,-0.496,0.2 // "
    for name in ("yi", "SMD"):
        table = read_text(means.format(name) + "B,10,5,4,10,7,4,-0.479,0.45")
        assert table.attrs["measure"] == "smd"
    table = read_text("study,or,yi,vi // A,2,0.693,0.1 // B,4,1.386,0.2")
    assert table.attrs["measure"] == "or"


def test_mixed_decimal_marks_are_rejected(get_causes):
    text = "study;yi;vi // A;0,452;0,031 // Birch;1.234;0,052 // C;0,771;0,04"
    assert (3, "yi", "other_decimal_mark") in get_causes(text)


def test_missing_value_code_gives_a_warning(read_text):
    table = read_text("slab,y,se // A,0.5,0.2 // B,-99,0.1 // C,0.1,0.2")
    note = get_notes(table)["missing_code"]
    assert (note.severity, note.fields["value"], note.fields["rows"].numbers) == (
        "warning",
        -99,
        (3,),
    )


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("study,TP,FP,FN,TN // A,1,2,3,4 // B,2,3,4,5", {}, "unsupported_data"),
        ("study,n,median,iqr // A,9,2,3 // B,9,3,4", {}, "unsupported_data"),
        ("id,time,status,arm // 1,3,1,a // 2,5,0,b // 3,6,1,a", {}, "unsupported_data"),
        ("study,treatment,exac,total // A,a,0,8 // A,b,3,8", {}, "missing_column"),
        ("study,mean_t,n_t,mean_c,n_c // A,1,9,2,9 // B,1,9,3,9", {}, "missing_column"),
        (
            "id,year,treatment,exac // 1,1996,a,0 // 1,1996,b,3 // 2,1998,a,1 // 2,1998,b,4",
            {"columns": {"subject": "id"}},
            "not_repeated",
        ),
    ],
)
def test_unsupported_table_reports_its_cause(get_causes, text, options, cause):
    assert cause in get_causes(text, **options)


def test_log_ratio_must_match_the_ratio_column(read_text, get_causes):
    text = "study,HR,logHR,se // A,2,{},.2 // B,1.5,.41,.3"
    assert len(read_text(text.format(0.69))) == 2
    for wrong in (-0.69, 0.3):  # turned round, and to base 10
        assert (2, "logHR", "not_logarithm") in get_causes(text.format(wrong))
    assert read_text(text.format(0.3), columns={"y": "logHR"})["y"][0] == 0.3
