"""The paper's Table 2, beside the paper's forest and the calibrated network, each against the exact method.

    python benchmarks/paper.py DATA_FOLDER [--only NAME ...] [--seeds N] [--no-forest]

A fifth of each data set is kept for testing, and `train` gets the rest with its default settings. Coverage and set
size are those of {p > δ}, before normalisation.
"""

import argparse
import logging
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_digits
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from stream_cp.model.model import Model
from stream_cp.model.schema import Feature, Labelled, Rows, Schema, class_indices
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.tables.files import read_table
from stream_cp.tables.inference import Columns, labelled
from stream_cp.training.fidelity import r_squared
from stream_cp.training.train import train

DELTAS = (0.05, 0.1)


class Case(NamedTuple):
    file: str | None
    teacher: str = "linear"
    paper_r2: str = "–"
    label: str = "label"


CASES = {
    "digits": Case(None, paper_r2=".84"),
    "heart": Case("heart.csv.gz", paper_r2=".96", label="HeartDisease"),
    "titanic": Case("titanic.csv.gz", paper_r2=".99", label="Survived"),
    "symptom2disease": Case("symptom2disease.parquet", paper_r2=".83"),
    "banking77": Case("banking77.parquet"),
    "cifar10": Case("cifar10.parquet", paper_r2=".98"),
    "cifar100": Case("cifar100.parquet", paper_r2=".17"),
    "digits-forest": Case(None, "forest"),
    "heart-forest": Case("heart.csv.gz", "forest", label="HeartDisease"),
    "symptom2disease-forest": Case("symptom2disease.parquet", "forest"),
    "letter": Case("letter.csv.gz", "forest"),
    "electricity": Case("electricity.csv.gz", "boosting"),
}


def read(case: Case, folder: Path) -> Labelled:
    if case.file:
        return labelled(read_table(folder / case.file), Columns(label=case.label))
    pixels, digits = load_digits(return_X_y=True)
    schema = Schema((Feature("pixels", "vector", pixels.shape[1]),))
    return Labelled(schema, Rows.of_numbers(pixels), digits.astype(str).astype(object))


def pipeline() -> Pipeline:
    """A linear teacher as a user would write it."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", min_frequency=5),
    )
    return make_pipeline(columns, LogisticRegression(C=0.1, tol=1e-3, max_iter=1000))


def figures(model: Model, exact: Model, test: Labelled) -> list[float]:
    """R², the coverage at each δ, the set size at each δ, and those sizes over the exact ones."""
    ids = [str(row) for row in range(len(test))]
    p, exact_p = model(test.rows, ids).calibrated, exact(test.rows, ids).calibrated
    true_p = p[np.arange(len(test)), class_indices(test.labels, model.classes)]
    return [
        r_squared(exact_p, p),
        *((true_p > delta).mean() for delta in DELTAS),
        *((p > delta).sum(axis=1).mean() for delta in DELTAS),
        *((p > delta).sum() / (exact_p > delta).sum() for delta in DELTAS),
    ]


def run(case: Case, data: Labelled, seed: int, forest: bool) -> dict[str, list[float]]:
    order = np.random.default_rng(seed).permutation(len(data))
    test, known = data[order[: len(data) // 5]], data[order[len(data) // 5 :]]
    began = time.process_time()
    trained = {"network": train(known, Recipe(teacher=case.teacher, seed=seed), Policy(), thorough=True)}
    print(f"seed {seed}: {time.process_time() - began:.0f} CPU-seconds", file=sys.stderr, end=", ")
    print(f"R² {figures(trained['network'].model, trained['network'].exact, test)[0]:.3f}", file=sys.stderr)
    if case.teacher == "linear":
        # The built-in linear teacher is already a network. This one can only be asked, and so must be distilled.
        trained["network, of a pipeline"] = train(
            known, Recipe(seed=seed), Policy(), teacher=pipeline(), thorough=True
        )
    if forest:
        trained["paper's forest"] = train(
            known, Recipe(teacher=case.teacher, student="forest", seed=seed), Policy()
        )
    return {name: figures(result.model, result.exact, test) for name, result in trained.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--no-forest", action="store_true", help="leave out the paper's forest, which is slow"
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print(
        "| Data, teacher (classes) | Paper's R² | Student | R² | Coverage, δ = .05 / .1 | Set size | Over exact |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in options.only:
        case = CASES[name]
        data = read(case, options.folder)
        runs = [run(case, data, seed, not options.no_forest) for seed in range(options.seeds)]
        heading = f"{name}, {case.teacher} ({len(set(data.labels))}) | {case.paper_r2}"
        for student in runs[0]:
            r2, *rest = np.mean([found[student] for found in runs], axis=0)
            pairs = " | ".join(f"{a:.3f} / {b:.3f}" for a, b in zip(rest[::2], rest[1::2], strict=True))
            print(f"| {heading} | {student} | {r2:.3f} | {pairs} |", flush=True)
            heading = " | "


if __name__ == "__main__":
    main()
