import json
from pathlib import Path

import pytest
from helpers import run, write, write_noise

from morcnn.engine.config import load_config, shipped_configs
from morcnn.evaluation.paper_tables import TABLES, Table

BRIEFLY = "--cfg-options", "train_cfg.max_epochs=1"


def test_every_row_is_a_shipped_config_and_in_the_docs():
    page = (Path(__file__).parents[1] / "docs" / "reproducing.md").read_text()
    for name, table in TABLES.items():
        assert set(table.rows) <= set(shipped_configs())
        figures = ", ".join(f"{own:g}" if own else "none" for own in table.rows.values())
        assert page.partition(f"| `{name}` |")[2].splitlines()[0].endswith(f"| {figures} |")


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setitem(TABLES, "morcnn-1", Table("One", {"morcnn_tiny_demo": 12.5}))
    monkeypatch.setitem(TABLES, "morcnn-3", Table("Three", {"morcnn_tiny_vedai": None}))


def test_a_table_is_run_once_and_a_trial_does_not_pass_for_it(
    small_tables, scenes, tmp_path, capsys
):
    words = "reproduce", "morcnn-1", "--data-root", scenes, "--out", tmp_path
    assert run(*words, *BRIEFLY) == 0
    folder = tmp_path / "morcnn_tiny_demo"
    ours = 100 * json.loads((folder / "metrics.json").read_text())["mAP"]
    saved = json.loads((tmp_path / "morcnn-1.json").read_text())
    assert saved["mAP50"] == {"morcnn_tiny_demo": {"paper": 12.5, "ours": ours}}
    written = (folder / "model.safetensors").stat().st_mtime_ns
    capsys.readouterr()
    assert run(*words, *BRIEFLY) == 0
    assert f"| 12.50       | {ours:.2f} |" in capsys.readouterr().out
    assert run(*words) == 1 and "another --cfg-options" in capsys.readouterr().err
    assert run(*words, "--rows", "other") == 1 and "not among" in capsys.readouterr().err
    assert (folder / "model.safetensors").stat().st_mtime_ns == written


def test_vedai_rows_run_by_fold_from_the_first_tables_weights(small_tables, trained, tmp_path):
    labels = tmp_path / "Annotations512"
    for number, name in enumerate(("fold01", "fold01test"), 1):
        for sensor in "co", "ir":
            write_noise(tmp_path / "Vehicules512" / f"{number:08d}_{sensor}.png")
        write(labels / f"{number:08d}.txt", "20 15 0 1 1 0 10 30 30 10 10 10 20 20")
        write(labels / f"{name}.txt", str(number))
    words = "reproduce", "morcnn-3", "--data-root", tmp_path, "--out", tmp_path, "--folds", 1
    words += *BRIEFLY, "load_from=work_dirs/morcnn_tiny_demo/epoch_3.pth"
    assert run(*words) == 1
    write(
        tmp_path / "morcnn_tiny_demo/model.safetensors",
        (trained / "model.safetensors").read_bytes(),
    )
    assert run(*words) == 0
    assert (
        json.loads((tmp_path / "morcnn_tiny_vedai/metrics.json").read_text())["split"]
        == "fold01test"
    )


def test_vedai_rows_fine_tune_rows_of_the_first_table():
    for name in TABLES["morcnn-3"].rows:
        assert Path(load_config(name).load_from).parent.name in TABLES["morcnn-1"].rows
