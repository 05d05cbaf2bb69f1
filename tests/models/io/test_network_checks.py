"""What the reader rejects or reports in a network. The numbers are invented."""

import numpy as np
import pytest
from reading_support import get_notes, list_causes, list_remedies

from dpzoo.models.errors import InputError
from dpzoo.models.io import tidy
from dpzoo.models.io.spelling import normalize_label

NETWORK = {"model": "network_meta"}
LONG = "study,treatment,events,n // a,placebo,1,20 // a,A,2,21 // b,placebo,3,22 // b,B,4,23"
WIDE = "study,t1,r1,n1,t2,r2,n2 // a,P,1,20,A,2,21 // b,P,3,22,B,4,23"
PAIRS = "study,treat1,treat2,TE,seTE // a,A,P,0.51,0.31 // b,B,P,0.72,0.32"
BASELINES = "study,trt,diff,se // a,P,, // a,A,0.5,0.3 // b,P,, // b,B,0.7,0.3"
THREE_PAIRS = " // c,A,P,1.01,0.51 // c,B,P,2.02,0.52 // c,B,A,{},{}"


@pytest.mark.parametrize(
    ("text", "rows", "code"),
    [
        (f"{LONG} // c,A,5,24", [6], "single_arm"),
        (f"{WIDE} // c,A,5,24,,,", [4], "single_arm"),
        (f"{LONG} // b,,5,24", [6], "blank"),
        (f"{LONG} // b,C,25,24", [6], "exceeds_total"),
        (f"{LONG} // a,A,2,21", [6], "repeated_row"),
        (f"{LONG} // c,A,17,213 // c,B,29,207 // d,B,29,207 // d,A,17,213", [8, 9], "repeated_row"),
        (
            f"{LONG} // Li 2012a,A,5,30 // Li 2012a,P,6,30 // Li 2012b,B,7,30 // Li 2012b,P,6,30",
            [9],
            "repeated_row",
        ),
        (f"{LONG} // c,A,5,24 // c,B,6,25 // c,A,7,26 // c,B,8,27", [6, 7, 8, 9], "shared_name"),
        (f"{LONG} // b,placebo,5,24 // b,C,6,25", [4, 5, 6, 7], "shared_name"),
        (f"{WIDE} // c,P,5,24,A,6,25 // c,P,7,24,B,8,26", [4, 5], "conflicting_rows"),
        (f"{WIDE} // c,P,5,24,A,6,25 // c,B,7,24,C,8,26", [4, 5], "conflicting_rows"),
        (f"{PAIRS} // c,A,P,1,0.5 // c,B,P,2,0.5", [4, 5], "missing_pair"),
        (f"{PAIRS} // c,A,P,1,0.5 // c,P,A,-1,0.5", [4, 5], "repeated_pair"),
        (f"{PAIRS} // c,A,A,1,0.5", [4], "same_treatment"),
        (f"{PAIRS} // c,A,,1,0.5", [4], "blank"),
        (PAIRS + THREE_PAIRS.format(-1.01, 0.53), [4, 5, 6], "contradictory_pairs"),
        (PAIRS + THREE_PAIRS.format(1.06, 0.53), [4, 5, 6], "contradictory_pairs"),
        (PAIRS + THREE_PAIRS.format(1.01, 0.93), [4, 5, 6], "contradictory_errors"),
        (f"{BASELINES} // c,A,1,0.5 // c,B,2,0.5", [6, 7], "baseline_count"),
        (f"{BASELINES} // c,P,,0.3 // c,A,, // c,B,2,0.5", [6, 7, 8], "baseline_count"),
        (f"{BASELINES} // c,P,, // c,A,1,0.5 // c,B,2,0.5", [6], "baseline_error"),
        (f"{BASELINES} // c,P,,0.6 // c,A,1,0.5 // c,B,2,0.7", [7], "below_baseline_error"),
        (f"{BASELINES} // c,P,, // c,A,1,x", [7], "not_number"),
    ],
)
def test_invalid_study_is_named_and_can_be_dropped(read_text, get_causes, text, rows, code):
    causes = get_causes(text, **NETWORK)
    assert sorted({cause[0] for cause in causes}) == rows
    assert {cause[2] for cause in causes} == {code}
    assert "a" in set(read_text(text, drop_unusable=True, **NETWORK)["study"])


@pytest.mark.parametrize("text", [LONG.replace("events", "quit"), WIDE.replace(",r", ",quit")])
def test_unknown_heading_of_events_is_offered(read_text, get_error, text):
    [remedy] = list_remedies(get_error(text, **NETWORK))
    assert list(read_text(text, **NETWORK, **remedy)["events"]) == [1, 2, 3, 4]


def test_ids_are_offered_for_studies_with_one_name(read_text, get_error):
    text = "id,author,t1,r1,n1,t2,r2,n2 // 1,Li,P,1,20,A,2,21 // 2,Li,P,3,22,B,4,23"
    [remedy] = list_remedies(get_error(text, **NETWORK))
    assert read_text(text, **NETWORK, **remedy)["study"].nunique() == 2


def test_missing_pair_is_named(get_error):
    assert "A v B" in str(get_error(f"{PAIRS} // c,A,P,1,0.5 // c,B,P,2,0.5", **NETWORK))


def test_pairs_that_differ_by_rounding_are_accepted(read_text):
    assert len(read_text(PAIRS + THREE_PAIRS.format(1.02, 0.53), **NETWORK)) == 7


@pytest.mark.parametrize(
    "text",
    [f"{LONG} // c,X,5,24 // c,Y,6,25", f"{WIDE} // c,X,5,24,Y,6,25", f"{PAIRS} // c,X,Y,1,0.5"],
)
def test_disconnected_network_lists_its_components(read_text, get_error, text):
    error = get_error(text, **NETWORK)
    assert error.code == "disconnected_network"
    assert [len(component) for component in error.fields["components"]] == [3, 2]
    assert "'X', 'Y'" in str(error)
    tables = [read_text(text, **NETWORK, **remedy) for remedy in list_remedies(error)]
    assert [set(table["study"]) for table in tables] == [{"a", "b"}, {"c"}]


@pytest.mark.parametrize(
    "spelling",
    ["Usual Care", "usual  care", "usualcare", "usual-care", "USUAL_CARE", "usual care."],
)
def test_spellings_are_one_treatment_with_a_warning(read_text, spelling):
    text = f"{LONG.replace('placebo', 'usual care')} // c,{spelling},5,24 // C,A,6,25"
    table = read_text(text, **NETWORK)
    assert set(table["treatment"]) == {"usual care", "A", "B"}
    assert table["study"].nunique() == 3
    assert get_notes(table)["merged_spellings"].severity == "warning"


@pytest.mark.parametrize(
    "labels", [("A+", "A-"), ("A", "A-"), ("1-2 mg", "12 mg"), ("1.5 mg", "15 mg"), ("B1 2", "B12")]
)
def test_different_names_stay_distinct(labels):
    assert len(set(map(normalize_label, labels))) == 2


def test_repeated_treatment_stays_a_separate_arm(read_text):
    table = read_text(f"{LONG} // b,B,5,24 // c,None,6,25 // c,A,7,26", **NETWORK)
    assert list(table["treatment"])[3:6] == ["B", "B", "None"]
    assert get_notes(table)["repeated_treatments"].fields["rows"].numbers == (5, 6)


def test_copied_contrasts_get_a_warning(read_text):
    table = read_text(f"{PAIRS} // c,A,B,0.4271,0.1893 // d,A,B,0.4271,0.1893", **NETWORK)
    assert get_notes(table)["repeated_rows"].fields["rows"].numbers == (5,)


@pytest.mark.parametrize("heading", ["week", "scale"])
def test_several_results_of_one_arm_need_a_filter(read_text, get_choices, heading):
    rows = [f"{s},{t},{k + i},3{i},{k}" for k in (4, 8) for i, (s, t) in enumerate(["aA", "aB"])]
    text = " // ".join([f"study,treatment,events,n,{heading}", *rows])
    tables = [read_text(text, **choice) for choice in get_choices(text, **NETWORK)]
    assert [list(table["events"]) for table in tables] == [[4, 5], [8, 9]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LONG, {"measure": "rr"}, "inapplicable_option"),
        (LONG, {"measure": "hr"}, "missing_column"),
        (LONG.replace("b,B", ",B"), {"where": "events!=3"}, (5, "study", "blank")),
        (LONG, {"control": "placebo"}, "inapplicable_option"),
        (LONG.replace("treatment", "x"), {}, "missing_column"),
        (LONG.replace("events", "z"), {}, "unknown_network_layout"),
        ("study,trt,diff,se // a,A,1,0.5 // a,B,2,0.6", {}, "missing_baselines"),
        ("study,trt,r,n,time // a,A,1,9,2 // a,B,2,8,3", {}, "ambiguous_follow_up"),
        ("study,trt,r,n,followup // a,A,1,9,360 // a,B,2,8,365", {}, "ambiguous_follow_up"),
        ("study,trt,r,n,time // a,A,1,9,2 // a,B,2,8,", {}, (3, "time", "blank")),
        ("study,trt,r,n,z // a,A,1,9,2 // a,B,2,8,3", {"fixed": "z"}, (2, "z", "varies_in_study")),
        ("study,trt,r,n,z // a,A,1,9, // a,B,2,8,", {"fixed": "z"}, (2, "z", "blank")),
        ("study,trt,r,n // a,A,1,9 // a,A,2,8", {}, "too_few"),
    ],
)
def test_unusable_table_is_rejected(get_causes, text, options, cause):
    assert cause in get_causes(text, **NETWORK, **options)


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        LONG.replace("treatment", "T"),
        PAIRS.replace("B,P", "B,A"),
        WIDE.replace("b,P", "b,A"),
        BASELINES,
        BASELINES.replace(",,", ",,0.2"),
        BASELINES.replace("b,P", "b,A").replace("b,B", "b,P"),
    ],
)
def test_pairwise_read_of_a_network_names_the_network_command(get_error, text):
    assert "dpzoo network" in str(get_error(text))


@pytest.mark.parametrize(("study_count", "treatment_count"), [(1001, 2), (100, 101)])
def test_limits_are_enforced(study_count, treatment_count):
    def create_star(study_count, treatment_count):
        indices = np.arange(2 * study_count)
        treatments = indices % 2 * (1 + indices // 2 % (treatment_count - 1))
        return {"study": indices // 2, "treatment": treatments, "events": indices, "n": indices + 9}

    assert len(tidy(create_star(1000, 100), "network_meta").frame) == 2000
    with pytest.raises(InputError, check=lambda error: list_causes(error) == ["too_many"]):
        tidy(create_star(study_count, treatment_count), "network_meta")
