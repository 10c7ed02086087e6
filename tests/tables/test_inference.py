import polars as pl
import pytest

from stream_cp.errors import UserError
from stream_cp.model.schema import MAX_CLASSES, MAX_FEATURES, Feature
from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import infer_schema, labelled
from stream_cp.tables.table import Table

NUMBERS = [str(n) for n in range(40)]


def table(**columns):
    return Table.from_frame(pl.DataFrame(columns), "t")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", " 2.5", "-1e3", "?", "None", "-"], "number"),
        (["True", "FALSE", None], "number"),
        (["yes", "no"], "category"),
        (["1", "2", "3", "4+"] * 10, "category"),
        (["10.0.0.1", "10.0.0.2"], "category"),
        (["[0-10)", "[10-20)"], "category"),
        (["[0, 10]", "[10, 20]"], "vector"),
        (["[0-10]", "[10-20]"], "category"),
        ([["red"], ["red", "blue"]], "category"),
        ([[1.0, 2.0], None], "vector"),
    ],
)
def test_a_column_is_of_the_kind_its_values_show(cells, kind):
    assert infer_schema(table(x=cells), Columns()).features[0].kind == kind


@pytest.mark.parametrize("cells", [[*NUMBERS, "4O"], NUMBERS + ["unknown"] * 20, ["$5", "$7.50", "$1,25,0"]])
def test_numbers_with_stray_text_are_categories_only_on_request(cells):
    with pytest.raises(UserError, match=r"is not a plain number.*--missing.*--category"):
        infer_schema(table(x=cells), Columns())
    assert infer_schema(table(x=cells), Columns(category=("x",))).features == (Feature("x", "category"),)


def test_named_columns_are_not_features():
    data = table(a=[1], b=[1], c=[1], d=[1], e=[1])
    schema = infer_schema(data, Columns(label="A", id="b", drop=("c",)), ignore=["d"])
    assert schema.features == (Feature("e", "number"),)


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(UserError, match='no column "lable"; did you mean "label"'):
        labelled(table(x=[1], label=["a"]), Columns(label="lable"))


def test_there_must_be_some_features_and_not_too_many():
    with pytest.raises(UserError, match="no column left"):
        infer_schema(table(y=[1]), Columns(label="y"))
    with pytest.raises(UserError, match=f"{MAX_FEATURES:,} at most"):
        infer_schema(table(x=[[0.0] * (MAX_FEATURES + 1)]), Columns())


def test_rows_with_no_label_are_left_out_with_a_warning(caplog):
    data = labelled(table(x=[1, 2, 3], y=["NA", "", "None"]), Columns(label="y"))
    assert (data.rows.numbers.tolist(), data.labels.tolist()) == ([[1], [3]], ["NA", "None"])
    assert "1 of 3 rows" in caplog.text


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "a"], "single class"),
        ([n / 8 for n in range(30)] * 5, "looks continuous"),
        (NUMBERS, "like an id"),
        (list(range(MAX_CLASSES + 1)) * 3, f"{MAX_CLASSES:,} at most"),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused_for_training_only(labels, cause):
    data, columns = table(x=range(len(labels)), y=labels), Columns(label="y")
    with pytest.raises(UserError, match=cause):
        labelled(data, columns)
    assert len(labelled(data, columns, infer_schema(data, columns))) == len(labels)
