"""Teachers as users would write them."""

from itertools import count
from os import getcwd  # noqa: F401

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from tests.training.samples import customers

SEEDS = count()


def frame(data):
    numbers = data.rows.numbers
    return pd.DataFrame(
        {"net income": numbers[:, 1], "job": data.rows.categories[:, 0], "age": numbers[:, 0]}
    )


def pipeline(numbers=None, handle_unknown="ignore"):
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), numbers or StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown=handle_unknown), ["job"]),
    )
    return make_pipeline(columns, LogisticRegression())


def strict_pipeline():
    return pipeline(handle_unknown="error")


def with_a_lambda():
    return pipeline(FunctionTransformer(lambda numbers: np.log1p(numbers)))


def fitted(estimator=None, seed=99):
    data = customers(500, seed)
    return (estimator or pipeline()).fit(frame(data), data.labels)


def fitted_with_a_lambda():
    return fitted(with_a_lambda())


def different_each_time():
    return fitted(with_a_lambda(), next(SEEDS))


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=20, num_leaves=6, n_jobs=1, verbose=-1)


def river_tree():
    from river.tree import HoeffdingTreeClassifier

    return HoeffdingTreeClassifier(nominal_attributes=["job"], grace_period=50)


def river_regression():
    from river import compose, linear_model, preprocessing

    return (
        compose.Discard("job", "net income")
        | preprocessing.StandardScaler()
        | linear_model.LogisticRegression()
    )


def fitted_river_tree():
    data, tree = customers(500, 99), river_tree()
    for row, label in zip(frame(data).to_dict("records"), data.labels, strict=True):
        tree.learn_one({name: value for name, value in row.items() if pd.notna(value)}, label)
    return tree


def no_classifier():
    return StandardScaler()
