"""A column that names each row's pair of treatments, with any separator."""

import pytest

import dpzoo as dz


@pytest.mark.parametrize("separator", [" vs ", ":", "-", " – "])
def test_several_pairs_are_rejected(separator, tmp_path):
    pairs = [separator.join(pair) for pair in ("AB", "AB", "AC", "BC")]
    rows = [f"S{i},{pair},0.{i + 1},0.2" for i, pair in enumerate(pairs)]
    path = tmp_path / "network.csv"
    path.write_text("\n".join(["study,comparison,y,se", *rows]), encoding="utf-8")
    with pytest.raises(dz.InputError, check=lambda error: error.code == "mixed_rows"):
        dz.read(path)
    assert list(dz.read(path, where=f"comparison={pairs[0]}")["y"]) == [0.1, 0.2]
