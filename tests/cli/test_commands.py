import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from stream_cp.store.store import Store
from tests import pets


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("name", "label"),
    [("titanic", "Survived"), ("heart", "HeartDisease"), ("letter", "label"), ("bank_additional_full", "y")],
)
def test_real_files_are_covered_on_held_out_rows(run, shared_data, name, label, monkeypatch):
    # Coverage does not depend on how closely the student follows its teacher, and the last steps take minutes.
    monkeypatch.setattr("stream_cp.training.distil._CLOSER", {})
    header, *rows = gzip.decompress((shared_data / f"{name}.csv.gz").read_bytes()).decode().splitlines()
    np.random.default_rng(0).shuffle(rows)
    cut = min(len(rows) * 2 // 3, 3000)
    Path("train.csv").write_text("\n".join([header, *rows[:cut]]))
    Path("test.csv").write_text("\n".join([header, *rows[cut : cut + 5000]]))
    trained = json.loads(run("train", "train.csv", "--label", label, "--store", "s", "--json").out)
    result = json.loads(run("evaluate", "test.csv", "--label", label, "--store", "s", "--json").out)
    assert [found["id"] for found in lines(run("predict", "test.csv", "--store", "s").out)] == list(
        map(str, range(result["rows"]))
    )
    error = np.sqrt(0.1 * 0.9 * (1 / trained["manifest"]["quality"]["calibration_rows"] + 1 / result["rows"]))
    assert result["coverage"] >= 0.9 - 3 * error


def test_evaluate_agrees_with_a_count_of_the_predictions(run, pets_file):
    given = (pets_file, "--store", "store", "--review-cost", 0.25)
    predictions, result = (
        lines(run("predict", *given).out),
        json.loads(run("evaluate", *given, "--label", "pet", "--json").out),
    )
    pairs = list(zip(predictions, pets.draw(600, 5).labels, strict=True))
    decided = [found["decision"] != pet for found, pet in pairs if found["decision"]]
    assert result["coverage"] == np.mean([pet in found["set"] for found, pet in pairs])
    assert result["abstention_rate"] == pytest.approx(1 - len(decided) / 600)
    assert result["error_when_decided"] == np.mean(decided)
    assert result["cost"] == pytest.approx((sum(decided) + 0.25 * (600 - len(decided))) / 600)
    assert result["by_class"]["fox"]["recall"] == np.mean(
        [found["decision"] == pet for found, pet in pairs if pet == "fox"]
    )
    for choice in result["choices"]:
        assert choice["plain"]["review_rate"] == choice["belief"]["review_rate"]


def test_train_shows_the_schema_the_classes_and_what_distillation_did(run, pets_file):
    out = run("train", pets_file, "--label", "pet", "--store", "new", "--teacher", "linear").out
    for expected in (
        r"Numbers +size, speed",
        r"Categories +coat",
        r"Beside exact .* µs",
        r"\nfox +\d+ +0.1 +[01]\.\d",
    ):
        assert re.search(expected, out)


def test_labels_that_end_in_a_full_stop_are_pointed_out_and_can_be_mapped(run, pets_file):
    Path("dotted.csv").write_text(Path(pets_file).read_text().replace("cat\n", "cat.\n"))
    given = ("--label", "pet", "--store", "store", "--json")
    assert "--label-map" in run("evaluate", "dotted.csv", *given).err
    assert run("evaluate", "dotted.csv", *given, "--label-map", "cat.=cat") == run(
        "evaluate", pets_file, *given
    )


def test_logged_probabilities_are_a_teacher(run, pets_file):
    data = pets.draw(600, 5)
    odds = np.exp(-0.5 * np.square(data.rows.numbers[:, None] - pets.CENTRES).sum(axis=2))
    logged = ["p_cat,p_dog,p_fox", *(",".join(map(str, row / row.sum())) for row in odds)]
    rows = zip(Path(pets_file).read_text().splitlines(), logged, strict=True)
    Path("logged.csv").write_text("\n".join(map(",".join, rows)))
    given = ("train", "logged.csv", "--label", "pet", "--store", "new", "--probabilities", "p_", "--json")
    assert "--calibration" in run(*given).error
    manifest = json.loads(
        run(*given, "--calibration", pets.write_csv(Path("unseen.csv"), pets.draw(500, 6))).out
    )["manifest"]
    assert [feature["name"] for feature in manifest["schema"]["features"]] == ["size", "coat", "speed"]
    assert (manifest["frozen_teacher"], manifest["quality"]["calibration_rows"]) == (True, 500)


def test_models_can_be_listed_promoted_rolled_back_and_unpinned(run, pets_file):
    store = Store("store")
    first, second = store.live().version, store.add(pets.trained(1).model, pets.trained(1).provenance).version

    def roles(*words):
        assert run("models", *words, "--store", "store").error is None
        return {
            row["version"]: row["role"]
            for row in json.loads(run("models", "list", "--store", "store", "--json").out)
        }

    assert roles("promote", "2") == {first: "fallback", second: "live, pinned"}
    assert roles("rollback") == {first: "live, pinned", second: "fallback"}
    assert roles("unpin") == {first: "live", second: "fallback"}
    assert json.loads(run("models", "show", second, "--store", "store").out)["version"] == second


def test_replay_repairs_drift_and_writes_each_prediction(run):
    data = pets.draw(6000, 2, drift_at=2000)
    data.labels[5000::2] = ""
    given = (
        "--label",
        "pet",
        "--warmup",
        1000,
        "--label-delay",
        50,
        "--teacher",
        "linear",
        "--output",
        "out.jsonl",
    )
    summary = json.loads(run("replay", pets.write_csv(Path("drift.csv"), data), *given, "--json").out)
    predictions = lines(Path("out.jsonl").read_text())
    assert [found["id"] for found in predictions] == list(map(str, range(1000, 6000)))
    assert summary["alerts"] >= 1
    assert summary["promotions"] == len({found["model"] for found in predictions}) - 1 >= 1
    covered = [pet in found["set"] for found, pet in zip(predictions, data.labels[1000:], strict=True) if pet]
    assert summary["coverage"] == pytest.approx(np.mean(covered))
    assert summary["coverage"] > 0.85 > 0.5 > summary["never_updated"]["coverage"]
    foxes = [
        pet in found["set"]
        for found, pet in zip(predictions, data.labels[1000:], strict=True)
        if pet == "fox"
    ]
    fox = summary["by_class"]["fox"]
    assert (fox["events"], fox["coverage"]) == (len(foxes), pytest.approx(np.mean(foxes)))


@pytest.mark.parametrize("command", [("predict",), ("evaluate", "--label", "pet")])
def test_columns_unlike_those_of_training_are_pointed_out(run, pets_file, command):
    assert "column" not in run(*command, pets_file, "--store", "store").err
    Path("odd.csv").write_text(
        re.sub(r"\n[^,\n]+,", "\n,", Path(pets_file).read_text().replace("long", "LONG"))
    )
    warned = " ".join(run(*command, "odd.csv", "--store", "store").err.split())
    assert 'column "size" is empty in all 600 rows' in warned
    assert 'column "coat" has a value that the model did not learn, such as "LONG"' in warned


def test_training_with_other_features_warns_that_running_scorers_will_not_follow(run, pets_file):
    given = ("train", pets_file, "--label", "pet", "--store", "store", "--teacher", "linear")
    assert "other features" not in run(*given).err
    assert "other features" in run(*given, "--drop", "coat").err


def test_recall_is_not_shown_where_no_decision_names_a_class(run, pets_file):
    costs = "--rule", "maximin", "--costs", '{"keep": {"cat": 0, "*": 9}, "rehome": {"*": 1}}'
    command = "evaluate", pets_file, "--label", "pet", "--store", "store", "--json"
    by_belief, by_cost = (json.loads(run(*command, *flags).out) for flags in ((), costs))
    assert 0.5 < by_belief["by_class"]["cat"]["recall"] <= by_belief["by_class"]["cat"]["coverage"]
    assert by_cost["by_class"]["cat"]["recall"] is None


def test_predict_warns_of_a_number_in_another_unit(run, pets_file):
    data = pets.draw(100)
    data.rows.numbers[:, 0] *= 1000
    done = run("predict", pets.write_csv(Path("grams.csv"), data), "--store", "store")
    assert 'column "size" is far outside its range' in done.err
    assert '"speed"' not in done.err
