"""Every layout of a network gives the same table. The numbers are invented."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from reading_support import get_exclusions, get_notes

from dpzoo.models.io import tidy
from dpzoo.models.io.api import read
from dpzoo.models.io.networks.graph import has_arbitrary_baselines

NETWORK = {"model": "network_meta"}
ARMS = [
    ["Abel", "P", 10, 100],
    ["Abel", "A", 20, 101],
    ["Abel", "B", 30, 102],
    ["Bose", "A", 4, 50],
    ["Bose", "B", 0, 51],
]
LONG = " // ".join(",".join(map(str, arm)) for arm in ARMS)
WIDE = "Abel,P,10,100,A,20,101,B,30,102 // Bose,A,4,50,B,0,51,NA,NA,NA"
PAIRS = (
    "Abel,P,10,100,A,20,101 // Abel,P,10,100,B,30,102 // Abel,A,20,101,B,30,102 // "
    "Bose,A,4,50,B,0,51"
)
# The arms have y 0, 1 and 3, and variances 0.09, 0.16 and 0.16; Bose's contrast is 2 (0.6).
BASELINE_ROWS = "Abel,P,,0.3 // Abel,A,1,0.5 // Abel,B,3,0.5 // Bose,A,, // Bose,B,2,0.6"
PAIR_ROWS = "Abel,P,A,-1,0.5 // Abel,B,P,3,0.5 // Abel,A,B,-2,0.565685 // Bose,A,B,-2,0.6"


def center_arms(table):
    """Return the arms in a fixed order, with y centred in each study."""
    table = table.assign(y=table["y"] - table.groupby("study")["y"].transform("mean"))
    return table.sort_values(["study", "treatment"])[["y", "se"]].to_numpy()


@pytest.mark.parametrize(
    "text",
    [
        f"study,treatment,events,n // {LONG}",
        f"study,treatment,responders,sampleSize // {LONG}",  # gemtc
        f"studyc,trtc,r,n // {LONG}",  # multinma
        f"Study,T,R,N // {LONG}",  # MetaInsight
        f"id,t,r,n // {LONG}",
        f"Study,T.1,R.1,N.1,T.2,R.2,N.2,T.3,R.3,N.3 // {WIDE}",
        f"studlab,treat1,event1,n1,treat2,event2,n2,treat3,event3,n3 // {WIDE}",  # netmeta
        "Trial," + ",".join(f"Arm {k},Arm {k} events,Arm {k} total" for k in "123") + f" // {WIDE}",
        f"studlab,treat1,event1,n1,treat2,event2,n2 // {PAIRS}",
        f"study,treatment,events_t,n_t,comparator,events_c,n_c // {PAIRS}",
        f"study,treatment,events,n // {LONG.replace('Abel,A', ',A').replace('Bose,B', ',B')}",
        f"study,treatment,events,n // {LONG} // Total,,64,404",
        f"study,treatment,events,n // {LONG} // Bose,Total,4,101",
        f"Study,T.1,R.1,N.1,T.2,R.2,N.2,T.3,R.3,N.3 // {WIDE} // Total,,14,150,,20,152,,30,102",
    ],
)
def test_layouts_of_counts_give_one_row_per_arm(read_text, text):
    table = read_text(text, **NETWORK)
    assert table.to_numpy().tolist() == ARMS
    assert list(table) == ["study", "treatment", "events", "n"]
    assert (table.attrs["measure"], table.attrs["scale"]) == ("or", "log_ratio")


def test_column_option_names_a_wide_group_by_one_member(read_text):
    header = "study," + ",".join(f"regimen{k},quit{k},n{k}" for k in "123")
    columns = {"arm": "regimen1", "events": "quit2"}
    assert read_text(f"{header} // {WIDE}", columns=columns, **NETWORK).values.tolist() == ARMS


def test_rows_of_two_arms_are_studies_only_on_request(read_text, get_causes):
    text = "t1,t2,r1,r2,n1,n2 // 1,2,3,4,50,60 // 1,3,5,6,70,80"
    assert get_causes(text, **NETWORK) == ["missing_studies"]
    table = read_text(text, columns={"study": None}, **NETWORK)
    assert table.values.tolist()[1:3] == [["row 2", "2", 4, 60], ["row 3", "1", 5, 70]]


@pytest.mark.parametrize(
    ("headings", "rows", "options", "columns", "measure"),
    [
        ("mean,std.dev,sampleSize", ("1,2,30", "2,3,31"), {}, "mean sd n", "md"),
        ("y,sd,n", ("1,2,30", "2,3,31"), {"measure": "smd"}, "mean sd n", "smd"),
        ("mean,std.err", ("1,2", "2,3"), {}, "y se", "md"),
        ("y,se,sample_size", ("1,2,30", "2,3,31"), {}, "y se", None),
        ("r,E", ("1,20.5", "2,30"), {}, "events time", "irr"),
        ("responders,exposure", ("1,20.5", "2,30"), {}, "events time", "irr"),
        ("r,E,n", ("1,200,20", "2,300,30"), {}, "events time", "irr"),
        ("r,time,n", ("1,200,20", "2,300,30"), {}, "events time", "irr"),
        ("r,time,n", ("1,200,20", "2,300,30"), {"measure": "or"}, "events n time_", "or"),
        ("r,n,time", ("1,20,5", "2,30,5"), {}, "events n time", "hr"),
        ("r,n,Follow-up (years)", ("1,20,5", "2,30,5"), {}, "events n time", "hr"),
        ("r,n,followup", ("1,20,5", "2,30,5"), {"measure": "or"}, "events n followup", "or"),
        ("r,n,followup", ("1,20,5", "2,30,5"), {"fixed": "followup"}, "events n followup", "or"),
        ("r,n,followup", ("1,20,5", "2,30,6"), {"follow_up": "patient"}, "events time", "irr"),
        ("r,n,Lost to follow-up", ("1,20,5", "2,30,6"), {}, "events n", "or"),
    ],
)
def test_columns_select_the_likelihood(read_text, headings, rows, options, columns, measure):
    text = f"study,treatment,{headings} // 1,A,{rows[0]} // 1,B,{rows[1]}"
    table = read_text(text, **NETWORK, **options)
    assert list(table)[2:] == columns.removesuffix(" time_").split()
    assert table.attrs["measure"] == measure
    assert not has_arbitrary_baselines(tidy(table).columns)
    pd.testing.assert_frame_equal(tidy(table, "network_meta").frame, table)


@pytest.mark.parametrize(
    "text",
    [
        f"study,treatment,diff,std.err // {BASELINE_ROWS}",  # gemtc
        f"study,trt,y,se // {BASELINE_ROWS}",  # multinma
        f"study,trt,diff,se // {BASELINE_ROWS.replace('P,,', 'P,0,').replace('A,,', 'A,0,')}",
        f"study,trt,y,se // {BASELINE_ROWS.replace('P,,', 'P,0,').replace('A,,', 'A,0,0.2')}",
        f"studlab,treat1,treat2,TE,seTE // {PAIR_ROWS}",  # netmeta
        f"study,treatment,comparator,estimate,se // {PAIR_ROWS.replace('// Abel', '// ')}",
        "study,comparison,TE,seTE // Abel,P vs A,-1,0.5 // Abel,B vs P,3,0.5 // "
        "Abel,A:B,-2,0.565685 // Bose,A v B,-2,0.6",
        "study,t1,t2,t3,y2,y3,se2,se3,V // Abel,P,A,B,1,3,0.5,0.5,0.09 // "
        "Bose,A,B,NA,2,NA,0.6,NA,NA",
    ],
)
def test_layouts_of_contrasts_give_equivalent_arms(read_text, text):
    table = read_text(text, **NETWORK)
    expected = [[-1 / 3, 0.4], [5 / 3, 0.4], [-4 / 3, 0.3], [-1, 0.18**0.5], [1, 0.18**0.5]]
    np.testing.assert_allclose(center_arms(table), expected, atol=1e-5)
    assert has_arbitrary_baselines(tidy(table).columns)
    saved = read_text(table.to_csv(index=False), **NETWORK)
    np.testing.assert_allclose(center_arms(saved), center_arms(table))


@pytest.mark.parametrize("seed", range(5))
def test_rounded_pairs_recover_their_arms_in_any_order(seed):
    rng, rows, arms = np.random.default_rng(seed), [], []
    for study, arm_count in enumerate([2, 3, 4, 6]):
        y, se = rng.normal(size=arm_count), rng.uniform(0.2, 0.4, arm_count)
        se = se if arm_count > 2 else se[[0, 0]]
        arms += [(str(study), f"drug {k}", y[k], se[k]) for k in range(arm_count)]
        for j, k in map(rng.permutation, combinations(range(arm_count), 2)):
            log_limits = y[j] - y[k] + np.array([0, -1.96, 1.96]) * np.hypot(se[j], se[k])
            ratios = [float(f"{ratio:.3g}") for ratio in np.exp(log_limits)]
            rows.append((study, f"drug {j}", f"drug {k}", *ratios))
    frame = pd.DataFrame(rows, columns=["study", "treat1", "treat2", "HR", "lower", "upper"])
    table = read(frame.sample(frac=1, random_state=seed), **NETWORK)
    expected = pd.DataFrame(arms, columns=["study", "treatment", "y", "se"])
    np.testing.assert_allclose(center_arms(table), center_arms(expected), atol=0.01)
    assert table.attrs["measure"] == "hr"


@pytest.mark.parametrize(
    ("estimates", "column", "measure"),
    [(("-0.8109", "0.5390"), "events", "or"), (("-0.6931", "0.4055"), "y", "rr")],
)
def test_counts_are_preferred_to_their_own_odds_ratios(read_text, estimates, column, measure):
    text = "studlab,treat1,treat2,TE,seTE,event1,n1,event2,n2 // "
    text += "a,A,B,{},0.4,10,100,20,100 // b,A,C,{},0.3,30,100,20,100".format(*estimates)
    table = read_text(text, **NETWORK)
    assert (list(table)[2], table.attrs["measure"]) == (column, measure)
    assert list(read_text(text, columns={"y": "TE"}, **NETWORK))[2:] == ["y", "se"]


def test_output_of_pairwise_ignores_the_columns_of_its_input(read_text):
    text = "studlab,treat1,treat2,TE,seTE,event1,time1,event2,time2,treat3,d3,years3,.seTE // "
    text += "a,A,B,0,1,2,10,2,10,C,4,20,1 // a,A,C,0,0.9,2,10,4,20,C,4,20,1"
    assert list(read_text(text, **NETWORK)["events"]) == [2, 2, 4]


def test_covariates_are_filled_within_studies_and_arm_level_columns_discarded(read_text):
    text = "Study,T,R,N,covar.age,dose // a,P,1,10,60,0 // a,A,2,10,,5 // b,P,3,10,70,0 // "
    table = read_text(text + "b,B,4,10,70.0,9", fixed="covar.age", **NETWORK)
    assert table.iloc[:, 4:].to_dict("list") == {"covar.age": [60, 60, 70, 70]}
    assert "dose" in get_notes(table)["unused_columns"].fields["columns"]


def test_filter_on_a_treatment_excludes_the_arms_left_alone(read_text):
    table = read_text(f"study,treatment,events,n // {LONG}", where="treatment!=B", **NETWORK)
    assert table.values.tolist() == ARMS[:2]
    assert get_exclusions(table) == {"single_arm": [5]}


def test_reverse_negates_whole_studies(read_text, get_causes):
    text = f"study,treatment,events,n // {LONG}"
    assert list(read_text(text, reverse="study=Bose", **NETWORK)["events"])[2:] == [30, 46, 51]
    assert get_causes(text, reverse="treatment=P", **NETWORK)[0][2] == "partly_reversed"
    for text in (f"study,trt,diff,se // {BASELINE_ROWS}", f"study,t1,t2,TE,se // {PAIR_ROWS}"):
        y = read_text(text, reverse="study=Bose", **NETWORK)["y"].to_numpy()
        np.testing.assert_allclose([y[1] - y[0], y[4] - y[3]], [1, -2])


@pytest.mark.parametrize(
    "columns",
    [
        {"events": [0, 2, 3, 4], "n": [9, 8, 7, 6]},
        {"events": [0, 2, 3, 4], "time": [9.5, 8, 7, 6]},
        {"mean": [-1.5, 2, 3, 4], "sd": [1, 2, 1, 2], "n": [9, 8, 7, 6]},
    ],
)
def test_arrays_give_the_table_of_the_full_path(columns):
    columns = {"study": [1, 1, 2, 2], "treatment": [1, 2, 1, 3]} | columns
    fast = tidy({name: np.array(values) for name, values in columns.items()}, "network_meta")
    full = tidy(columns, "network_meta")
    assert fast.schema is None
    assert (fast.measure, fast.scale) == (full.measure, full.scale)
    pd.testing.assert_frame_equal(fast.frame, full.frame)
