"""Medians, change scores, trial options, and the stored schema."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import get_exclusions, get_notes, list_remedies

import dpzoo as dz
from dpzoo.analysis.messages.reading import describe_schema

CHANGES = (
    "study,n_t,n_c,baseline_mean_t,baseline_sd_t,final_mean_t,final_sd_t,"
    "baseline_mean_c,baseline_sd_c,final_mean_c,final_sd_c{0} // "
    "A,8,8,10,2,6,2,11,2,10,2{1} // B,18,18,9,3,7,3,9,3,8,3{1}"
)
WIDE = "id,arm,baseline,week4,week8 // " + " // ".join(
    f"{i},{'placebo' if i % 2 else 'drug'},{10 + i},{9 + i * i},{7 + 2 * i}" for i in range(6)
)


def test_medians_match_metafor(read_text):
    table = read_text(
        "study,n,min,q1,median,q3,max,mean,sd // A,20,2,,10,,25,, // B,35,,7,10,15,,, // "
        "C,50,2,7,10,15,25,, // D,16,,,,,,11,4"
    )
    # conv.fivenum(test = FALSE), in metafor 4.8.
    assert_allclose(table["y"], [11.04031858, 10.71114286, 10.98288057, 11])
    assert_allclose(
        table["se"] * np.sqrt([20, 35, 50, 16]), [6.155520604, 6.183835547, 5.540526913, 4]
    )
    assert list(table["from_median"]) == ["yes", "yes", "yes", "no"]
    assert get_notes(table)["medians"].severity == "warning"


def test_medians_of_two_arms_are_compared(read_text, get_causes):
    text = "study,n_t,median_t,q1_t,q3_t,n_c,median_c,q1_c,q3_c // A,9,5,4,6,9,8,6,10 // "
    assert list(read_text(text + "B,20,7,4,10,20,6,5,7")["y"]) == [-3, 1]
    assert get_causes(text + "B,20,7,8,10,20,6,5,7") == [(3, "median_t", "unordered")]


@pytest.mark.parametrize(
    ("column", "options"), [((",r", ",0.75"), {}), (("", ""), {"correlation": 0.75})]
)
def test_change_scores_use_the_stated_correlation(read_text, column, options):
    table = read_text(CHANGES.format(*column), **options)
    assert_allclose(table[["y", "se"]].T, [[-3, -1], [0.5**0.5] * 2])


def test_final_values_are_used_without_a_correlation(read_text):
    assert_allclose(read_text(CHANGES.format("", ""))[["y", "se"]].T, [[-4, -1], [1, 1]])


def test_one_arm_gives_its_mean_change(read_text):
    text = "study,n,mean_pre,sd_pre,mean_post,sd_post // A,4,10,2,8,2 // B,9,11,3,7,3"
    assert_allclose(read_text(text, correlation=0.5)[["y", "se"]].T, [[-2, -4], [1, 1]])


def test_error_beside_fisher_z_belongs_to_z(read_text):
    table = read_text("study,r,z,se // A,0.43,0.4599,0.117 // B,0.68,0.8291,0.0845")
    assert (list(table["se"]), table.attrs["measure"]) == ([0.117, 0.0845], "correlation")


def test_empty_estimate_column_is_ignored(read_text):
    table = read_text("study,g,g_se,log_rr,log_rr_se // A,0.5,0.1,, // B,0.7,0.2,,")
    assert (list(table["se"]), table.attrs["measure"]) == ([0.1, 0.2], "smd")


def test_response_of_a_total_can_be_events(read_text, get_error):
    text = (
        "study,arm,response,total // A,drug,7,32 // A,placebo,1,52 // B,drug,6,61 // B,placebo,2,9"
    )
    assert list(read_text(text, **list_remedies(get_error(text))[0])["events_t"]) == [7, 6]


def test_num_and_denom_are_events_and_size(read_text):
    assert read_text("study,num,denom // A,1,9 // B,2,8").iloc[0].tolist() == ["A", 1, 9]


def test_prevalence_ratio_is_a_ratio(read_text):
    text = "study,measure,estimate,lower,upper // A,OR,2,1,4 // B,PR,1,0.5,2"
    assert_allclose(read_text(text, measure="ratio")["y"], np.log([2, 1]))


def test_response_ratio_is_a_ratio_of_means(read_text):
    text = "study,mean_t,mean_c,logRR,variance // A,2,4,-0.693,0.1 // B,3,2,0.405,0.2"
    assert read_text(text).attrs["measure"] == "rom"


def test_drop_unusable_excludes_missing_moderators(read_text):
    text = "study,y,se,weeks // A,-1,1,4 // B,2,1, // C,3,1,8"
    table = read_text(text, fixed="I(weeks)", drop_unusable=True)
    assert (list(table["study"]), get_exclusions(table)) == (["A", "C"], {"missing_covariate": [3]})


@pytest.mark.parametrize("fixed", ["arm + arm:time", "C(arm) * time"])
def test_control_option_sets_the_reference_arm(read_text, fixed):
    model = dz.Longitudinal(read_text(WIDE, control="Placebo"), fixed=fixed, family="normal")
    assert all("drug" in term for term in model.layout.coords["term"])
    assert model.replace().options == model.options


def test_baseline_becomes_a_fixed_term(read_text):
    table = read_text(WIDE, baseline_covariate=True)
    assert (set(table["time"]), list(table["baseline"][:4])) == ({4, 8}, [10, 10, 11, 11])
    model = dz.Longitudinal(table, fixed="arm", random="1", family="normal")
    assert "baseline" in model.layout.coords["term"]


def test_schema_is_described_after_storage(read_text):
    table = dz.tidy(read_text("slab,OR,lower,upper // A,2,1,4 // B,1,0.5,2"))
    stored = replace(table, schema=json.loads(json.dumps(table.schema)))
    assert stored.schema["roles"]["y"] == "OR" and "log_transform" in stored.schema["conversions"]
    assert "'OR' (y)" in describe_schema(stored.schema) and describe_schema(None) == ""
