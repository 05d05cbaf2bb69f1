"""A damaged part never gives different rows: it is quarantined, and its replicates recomputed."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from input_errors import raises_input_error
from toy_study import build_toy_study, run_toy_study

import dpzoo as dz
from dpzoo.sim.config.batches import Batch
from dpzoo.sim.storage.parts import DamagedPartError, encode_part, read_part

REPLICATES = range(300)


def zero_bytes(content, offset, length=512):
    return (
        content[:offset]
        + bytes(len(content[offset : offset + length]))
        + content[offset + length :]
    )


def flip_bit(content, offset, bit):
    return content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :]


def drop_checksums(file):
    table = pq.ParquetFile(file).read().replace_schema_metadata()
    pq.write_table(table, file, write_statistics=False, store_schema=False)


@pytest.fixture
def part(tmp_path):
    study, file = build_toy_study(), tmp_path / "part.parquet"
    rows = study.task.run_batch(Batch(study.scenarios[0], ("z",), REPLICATES)).rows["z"]
    file.write_bytes(encode_part(rows, tmp_path.name, REPLICATES))
    return file


def count_rejected(file, versions, is_legacy=False):
    """Count the rejected versions of `file`. Any other must give the intact file's rows."""
    expected, rejected_count = read_part(file, REPLICATES, is_legacy=is_legacy), 0
    for content in versions:
        file.write_bytes(content)
        try:
            assert read_part(file, REPLICATES, is_legacy=is_legacy).equals(expected)
        except DamagedPartError:
            rejected_count += 1
    return rejected_count


def test_flipped_bit_never_changes_rows(part):
    content, rng = part.read_bytes(), np.random.default_rng(1)
    footer = len(content) - pq.read_metadata(part).serialized_size - 8
    offsets = [*range(40), *rng.integers(footer, size=200), *range(footer, len(content), 3)]
    assert (
        count_rejected(part, (flip_bit(content, offset, rng.integers(8)) for offset in offsets))
        > 200
    )


@pytest.mark.parametrize("checksums", [True, False])
def test_zeroed_block_or_truncation_never_changes_rows(part, checksums):
    if not checksums:
        drop_checksums(part)
    content = part.read_bytes()
    offsets = range(0, len(content), 128)
    versions = [zero_bytes(content, offset) for offset in offsets] + [
        content[:offset] for offset in offsets
    ]
    assert count_rejected(part, versions, is_legacy=not checksums) > len(offsets)


def test_read_part_rejects_wrong_range(part):
    with pytest.raises(DamagedPartError):
        read_part(part, range(300, 600))


@pytest.mark.parametrize(
    "damage",
    [lambda content: zero_bytes(content, 200), lambda content: content[:-9], lambda content: b""],
)
def test_run_quarantines_and_recomputes_damaged_part(damage, tmp_path, caplog):
    rows = run_toy_study(build_toy_study(), tmp_path).rows()
    summary = (tmp_path / "summary.csv").read_bytes()
    file = max(tmp_path.glob("rows/*/*.parquet"), key=lambda file: file.stat().st_size)
    file.write_bytes(content := damage(file.read_bytes()))
    with raises_input_error("damaged_part", match=file.name):
        dz.open_results(tmp_path).rows()
    assert run_toy_study(build_toy_study(), tmp_path).rows().equals(rows)
    assert (tmp_path / "summary.csv").read_bytes() == summary
    assert [quarantined.read_bytes() for quarantined in tmp_path.glob("damaged/*")] == [content]
    assert f"{file.name} is damaged, so replicates" in caplog.text


def test_deleted_part_is_recomputed(tmp_path):
    rows = run_toy_study(build_toy_study(), tmp_path).rows()
    next(tmp_path.glob("rows/*/*.parquet")).unlink()
    assert run_toy_study(build_toy_study(), tmp_path).rows().equals(rows)
    assert not (tmp_path / "damaged").exists()


@pytest.mark.parametrize("corruption", ["other cell", "wider range", "no part id"])
def test_part_is_valid_only_for_its_cell_and_range(corruption, tmp_path, caplog):
    expected = run_toy_study(build_toy_study(), tmp_path).rows()
    file, other_file = tmp_path.glob("rows/*/0000000-0000000.parquet")
    if corruption == "other cell":
        file.write_bytes(other_file.read_bytes())
    elif corruption == "wider range":
        file.rename(file.with_name("0000000-0000039.parquet"))
    else:
        drop_checksums(file)
    with raises_input_error("damaged_part"):
        dz.open_results(tmp_path).rows()
    assert run_toy_study(build_toy_study(), tmp_path).rows().equals(expected)
    assert "not written for this cell and range" in caplog.text
