"""Every option applies or is rejected, and a table that was read can be read again."""

import pandas as pd
import pytest

import dpzoo as dz
from dpzoo.models.errors import InputError

COUNTS = "study,events_t,n_t,events_c,n_c,extra\nA,1,10,2,10,1\nB,3,20,4,20,2"
EFFECTS = "study,y,se\nA,-0.1,0.2\nB,0.3,0.4"
MEANS = "mean_t,sd_t,n_t,mean_c,sd_c,n_c\n1,1,9,2,1,9\n2,1,9,4,1,9"
BOTH = "yi,vi,r1,n1,r2,n2\n-0.1,0.2,1,9,2,9\n0.3,0.4,2,9,3,9"
VISITS = "subject,time,y,extra\n1,0,1,a\n1,1,2,a\n2,0,3,b\n2,1,5,b"


@pytest.mark.parametrize(
    ("text", "options", "keyword"),
    [
        *((COUNTS, {"scale": scale}, "scale") for scale in ("ratio", "log_ratio", "identity")),
        (MEANS, {"scale": "identity"}, "scale"),
        (VISITS, {"scale": "identity"}, "scale"),
        (EFFECTS, {"dates": "dmy"}, "dates"),
        (VISITS, {"dates": "dmy"}, "dates"),
        ("date,y\n01/02/2024,1\n02/02/2024,2", {"model": "series", "dates": "dmy"}, "dates"),
        (BOTH, {"columns": {"y": "yi"}, "treated": "2"}, "treated"),
        (COUNTS, {"columns": {"se": "extra"}}, "columns"),
        (VISITS, {"columns": {"arm": "extra"}}, "columns"),
    ],
)
def test_inapplicable_option_is_rejected(get_error, text, options, keyword):
    error = get_error(text, **options)
    assert (error.code, error.fields["option"].name) == ("inapplicable_option", keyword)


def test_decimal_option_is_rejected_for_stored_numbers():
    with pytest.raises(InputError, check=lambda error: error.code == "inapplicable_option"):
        dz.read("teacher", decimal="comma")


@pytest.mark.parametrize(
    ("names", "others", "columns"),
    [
        (("Subject", "Time", "Y"), (), {}),
        (("SUBJECT", "TIME", "AVAL"), (), {}),
        (("id", "Time (days)", "response"), (), {}),
        (("Chick", "Time", "weight"), (), {"subject": "Chick"}),
        (("who", "when", "what"), ("Subject", "Time", "Y"), None),
        (("who", "when", "what"), ("subject", "time", "y"), None),
        (("Subject", "Time", "Y"), ("SUBJECT", "TIME", "y"), None),
    ],
)
def test_model_accepts_the_output_of_read(read_text, names, others, columns):
    clean = dz.read("orthodont")[["subject", "time", "y"]]
    renamed = clean.set_axis(names, axis=1).assign(**dict.fromkeys(others, range(len(clean))))
    columns = dict(zip(clean, names, strict=True)) if columns is None else columns
    data = read_text(renamed.to_csv(index=False), columns=columns)
    saved = [] if others else [read_text(data.to_csv(index=False))]
    for again in (data, *saved):
        model = dz.Longitudinal(again, random=f"`{names[1]}`")
        pd.testing.assert_frame_equal(model.table.frame[list(clean)], clean)
        assert model.layout.coords["coef"] == ["intercept", "time"]


def test_two_time_columns_are_ambiguous(get_causes):
    text = "subject,time,Time,y\n1,0,5,1\n1,1,6,2\n2,0,5,3\n2,1,7,5"
    assert "ambiguous_column" in get_causes(text)


def test_unstorable_time_alias_is_not_stored(read_text):
    text = dz.load("orthodont").rename(columns={"time": "Time (h/d)"}).to_csv(index=False)
    assert set(dz.Longitudinal(read_text(text)).data_columns) == {"subject", "time", "y"}
