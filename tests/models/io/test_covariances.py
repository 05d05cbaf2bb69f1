"""Covariances of a study's estimates: from a file's columns, and from a shared control arm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reading_support import list_remedies

import dpzoo as dz
from dpzoo.models.io.shared_errors import get_shared_errors

# Study A has three rows, B one, and C two whose covariance is negative.
MATRIX_ROWS = [
    "A,0.5,0.04,0.04,0.01,0.02",
    "A,0.2,0.09,0.01,0.09,0.03",
    "A,-0.1,0.16,0.02,0.03,0.16",
    "B,0.3,0.05,0.05,,",
    "C,0.1,0.04,0.04,-0.02,",
    "C,0.4,0.04,-0.02,0.04,",
]
MATRIX = " // ".join(["study,yi,vi,v1i,v2i,v3i", *MATRIX_ROWS])
PAIRS = "study,yi,vi,{} // A,0.5,0.04,0.03 // A,-0.2,0.09,{} // B,0.3,0.05, // C,0.1,0.04,"


def compute_covariance(frame):
    """Return the covariance of the rows, in the model of `frame`."""
    likelihood = dz.NormalLocation(frame).likelihood
    loadings, study = get_shared_errors(likelihood.data), likelihood.predictor.unit_of_row
    covariance = loadings @ loadings.T * (study[:, None] == study)
    np.fill_diagonal(covariance, likelihood.data["se"] ** 2)
    return covariance


def test_numbered_columns_give_each_studys_matrix(read_text):
    covariance = compute_covariance(read_text(MATRIX))
    assert_allclose(covariance[[0, 0, 1, 4, 2], [1, 2, 2, 5, 3]], [0.01, 0.02, 0.03, -0.02, 0])


def test_covariances_follow_filtered_reordered_and_reversed_rows(read_text):
    expected, order = compute_covariance(read_text(MATRIX)), [2, 3, 0, 4, 5]
    subset = " // ".join(["study,yi,vi,v1i,v2i,v3i", *(MATRIX_ROWS[row] for row in order)])
    for frame in (read_text(subset), read_text(MATRIX).iloc[order]):
        assert_allclose(compute_covariance(frame), expected[np.ix_(order, order)])
    sign = np.array([1, -1, 1, 1, 1, 1])
    for frame in (read_text(MATRIX, reverse="yi=0.2"), dz.read(read_text(MATRIX), reverse="y=0.2")):
        assert_allclose(compute_covariance(frame), expected * np.outer(sign, sign))


@pytest.mark.parametrize(("heading", "expected"), [("cov", 0.03), ("rho", 0.03 * 0.2 * 0.3)])
def test_ambiguous_column_is_asked_about(read_text, get_error, heading, expected):
    text = PAIRS.format(heading, "")
    error = get_error(text)
    assert error.code == "possible_covariance"
    covariances = [compute_covariance(read_text(text, **r))[0, 1] for r in list_remedies(error)]
    assert covariances == pytest.approx([expected, 0])


def test_column_named_covariance_is_used(read_text):
    frame = read_text(PAIRS.format("Covariance", 0.03))
    assert compute_covariance(frame)[0, 1] == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (MATRIX.replace("0.09,0.01", "0.09,0.04"), "not_covariance_matrix"),
        (MATRIX.replace("-0.02", "-0.05"), "invalid_covariance"),
        (PAIRS.format("covariance", 0.01), "varying_covariance"),
    ],
)
def test_invalid_covariances_are_rejected_by_cell(read_text, get_error, text, code):
    error = get_error(text)
    assert {cell.code for cell in error.fields["cells"]} == {code}
    assert "shared_error_1" not in read_text(text, **list_remedies(error)[0])


@pytest.mark.parametrize("measure", ["md", "smd", "rom", "or", "rr", "rd"])
def test_covariance_of_shared_control_matches_simulated_trials(measure):
    rng, sizes, count = np.random.default_rng(1), np.array([200, 300, 150]), 4000
    if measure in ("md", "smd", "rom"):
        means = rng.normal([12, 8.5, 10], sizes**-0.5, (count, 3))
        sds = np.sqrt(rng.chisquare(sizes - 1, (count, 3)) / (sizes - 1))
        arms = {"mean": means, "sd": sds}
    else:
        arms = {"events": rng.binomial(sizes, [0.5, 0.2, 0.3], (count, 3))}
    arms["n"] = np.tile(sizes, (count, 1))
    data = {"study": np.arange(count).repeat(2)}
    for name, values in arms.items():
        data |= {f"{name}_t": values[:, :2].ravel(), f"{name}_c": values[:, 2].repeat(2)}
    data["study"] = [f"{index} trial" for index in data["study"]]
    options = {"measure": measure, "columns": {"comparison": None}}
    table = dz.tidy(data, shared_control="covariance", **options)
    y = table.columns["y"].reshape(count, 2)
    loadings = get_shared_errors(table.columns).reshape(count, 2, -1)
    stated = np.median(loadings.prod(axis=1).sum(axis=1))
    products = (y - y.mean(axis=0)).prod(axis=1)
    assert products.mean() == pytest.approx(stated, abs=4 * products.std() / count**0.5)


def test_means_keep_their_rows_and_covariance_if_the_formula_separates_them(read_text):
    text = (
        "study,m1i,sd1i,n1i,m2i,sd2i,n2i,dose // A,5,2,20,3,2,16,1.5 // A,6,2,20,3,2,16,3"
        " // A,5,2,20,4,3,18,1.5 // A,7,2,20,4,3,18,3 // B,4,2,20,3,1,30,2"
    )
    covariance = compute_covariance(read_text(text, fixed="dose"))
    assert_allclose(covariance[[0, 0, 2, 1], [0, 1, 3, 2]], [4 / 20 + 4 / 16, 4 / 16, 9 / 18, 0])
