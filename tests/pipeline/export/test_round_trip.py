"""Build, export, build again: the same trajectories, apart from what each row reports."""

from pathlib import Path

import pytest

from perturb.pipeline import build_dataset, export_dataset, open_dataset
from perturb.pipeline.export.formats import FORMATS
from perturb.schemas.dialects.writers.base import UnfitError
from tests.corpora import CORPORA, SAMPLE, SHARED, needs_shared
from tests.schemas.dialects.round_trip import assert_same


@pytest.fixture(
    scope="module",
    params=[
        pytest.param([SAMPLE], id="sample"),
        pytest.param([CORPORA, SHARED / "inputs"], id="corpora", marks=needs_shared),
    ],
)
def clean(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("clean") / "built"
    build_dataset(request.param, folder, alpha=0, test_size=0, workers=1)
    return folder


@pytest.mark.parametrize("format", ["openai", "sharegpt", "sharegpt-tagged", "hermes"])
def test_round_trip(clean: Path, tmp_path: Path, format: str) -> None:
    report = export_dataset(clean, tmp_path / "out", format=format, split="train")
    # A short stand-in looks like a password, and would get a stand-in of its own.
    as_it_is = {"alpha": 0, "test_size": 0, "allow_secrets": True}
    build_dataset(tmp_path / "out", tmp_path / "again", workers=1, **as_it_is)
    again = open_dataset(tmp_path / "again")
    read = {row.metadata["perturb"]["position"]: row.trajectory for row in again.rows()}
    line = 0
    for row in open_dataset(clean).rows("train"):
        losses = set()
        try:
            list(FORMATS[format].records(row, "train", losses))
        except UnfitError:
            continue
        line += 1
        assert losses <= report.losses.keys()
        assert_same(row.trajectory, read[line], losses)
    assert line == len(read) >= 0.95 * report.rows


def test_a_built_dataset_is_an_input(built: Path, tmp_path: Path) -> None:
    def contents(folder: Path) -> list[str]:
        dataset = open_dataset(folder)
        return sorted(
            repr((split, row.source_id, row.trajectory, row.original, row.metadata))
            for split in dataset.splits
            for row in dataset.rows(split)
        )

    build_dataset(built, tmp_path / "again", alpha=0, test_size=0.5, workers=1)
    assert contents(tmp_path / "again") == contents(built)
