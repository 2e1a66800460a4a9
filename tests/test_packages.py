"""What Stata, SPSS and Parquet files hold besides their values: labels, periods and checksums."""

import datetime as dt
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import leastwise as lw

REGIONS = {1: "North", 2: "South", 3: "East"}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def save(codes, labels=REGIONS, name="t"):
        frame = pd.DataFrame({"g": codes, "x": np.arange(len(codes)) ** 2 % 7})
        frame["y"] = frame.g**2 + 2.0 * frame.x
        path = str(tmp_path / f"{name}.{request.param}")
        getattr(pyreadstat, f"write_{request.param}")(frame, path, variable_value_labels={"g": labels})
        return path

    return save


def test_an_unlabelled_code_is_a_level(labelled):
    fit = lw.fit("y ~ g + x", labelled([1, 2, 3, 9] * 3))
    assert (list(fit.names[1:4]), fit.coef.tolist()) == (["g[South]", "g[East]", "g[9]"], [1, 3, 8, 80, 2])


def test_a_model_whose_levels_are_codes_predicts_a_labelled_file(labelled):
    path = labelled([1, 2, 3, 9] * 3)
    codes = (pyreadstat.read_dta if path.endswith("dta") else pyreadstat.read_sav)(path)[0]
    np.testing.assert_allclose(lw.fit("y ~ C(g) + x", codes).predict(path), codes.y)


def test_the_codes_of_a_category_can_be_a_slope(labelled):
    assert lw.fit("y ~ I(g)", labelled([1, 2, 3, 9] * 3)).names == ["Intercept", "I(g)"]


def test_files_agree_on_the_levels_and_their_order(labelled):
    paths = [labelled([2, 3] * 3, name="a"), labelled([1, 2, 7, 8, 9] * 2, name="b")]
    assert list(lw.fit("y ~ g", paths).names[1:]) == ["g[South]", "g[East]", "g[7]", "g[8]", "g[9]"]


@pytest.mark.parametrize(
    ("where", "levels"),
    [("g != 2", ["East", "9"]), ("g <= 2", ["South"]), ("g in (1, 9)", ["9"]), ("1 == g or g == 'East'", ["East"])],
)
def test_a_filter_may_use_codes(labelled, where, levels):
    fit = lw.fit("y ~ g", labelled([1, 2, 3, 9] * 3), where=where)
    assert (list(fit.names[1:]), fit.n) == ([f"g[{level}]" for level in levels], 3 + 3 * len(levels))


def test_a_term_may_use_codes_wherever_the_model_goes(labelled, tmp_path):
    lw.fit("y ~ I(g == 2) + I(g > 2) + x", labelled([1, 2, 3] * 3)).save(tmp_path / "model.json")
    fit, new = lw.load(tmp_path / "model.json"), {"g": ["East", "South", "North"], "x": [0, 0, 1]}
    assert fit.coef.tolist() == [1, 3, 8, 2]
    assert fit.predict(new).tolist() == fit.predict(new | {"g": [3, 2, 1]}).tolist() == [9, 4, 3]
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {fit.to_sql('sqlite')} FROM (SELECT ? AS g, ? AS x)"
        assert [database.execute(query, row).fetchone()[0] for row in zip(*new.values(), strict=True)] == [9, 4, 3]
    with pytest.raises(lw.LeastwiseError, match="no code is known for 'West'"):
        fit.predict({"g": ["West"], "x": [0]})


@pytest.mark.parametrize("missing", [3, "East"])
def test_a_missing_value_is_named_by_its_code_or_its_label(labelled, missing):
    assert lw.fit("x ~ C(g)", labelled([1, 2, 3] * 3), missing=missing).n_skipped == 3


def test_codes_that_share_a_label_stay_apart(labelled):
    fit = lw.fit("y ~ g", labelled([1, 2, 3] * 2, {1: "Yes", 2: "Other", 3: "Other"}))
    assert list(fit.names[1:]) == ["g[Other (2)]", "g[Other (3)]"]


@pytest.mark.parametrize(
    ("codes", "labels"),
    [([20, 35, 41, 98, 99], {98: "Unsure", 99: "Refused"}), ([1, 2, 3, 4, 5], {1: "Low", 5: "High"})],
)
def test_a_measurement_with_a_few_labels_is_a_number(labelled, codes, labels):
    paths = [labelled(codes, labels, "a"), labelled(list(labels), labels, "b")]
    assert list(lw.fit("y ~ g", paths).names[1:]) == ["g"]


@pytest.mark.parametrize(
    ("format", "counts", "starts"),
    [
        ("%tm", [-1, 767, 768], ["1959-12-01", "2023-12-01", "2024-01-01"]),
        ("%tmCCYY!mNN", [0, 1, 14], ["1960-01-01", "1960-02-01", "1961-03-01"]),
        ("%tq", [-1, 240, 243], ["1959-10-01", "2020-01-01", "2020-10-01"]),
        ("%th", [0, 1, 121], ["1960-01-01", "1960-07-01", "2020-07-01"]),
        ("%tw", [1, 51, 52], ["1960-01-08", "1960-12-23", "1961-01-01"]),
        ("%tdnn/dd/CCYY", [-1, 0, 366], ["1959-12-31", "1960-01-01", "1961-01-01"]),
        ("%tcCCYY-NN-DD_HH:MM", [0, 86_400_000, 259_200_000], ["1960-01-01", "1960-01-02", "1960-01-04"]),
    ],
)
def test_statas_periods_are_their_first_days(tmp_path, format, counts, starts):
    days = [(dt.date.fromisoformat(start) - dt.date(1970, 1, 1)).days for start in starts]
    frame = pd.DataFrame({"t": [*counts, None], "y": [*days, 0]})
    pyreadstat.write_dta(frame, path := str(tmp_path / "t.dta"), variable_format={"t": format})
    fit = lw.fit("y ~ t", path)
    assert (fit.coef.tolist(), fit.n_skipped) == ([0, 1], 1)


@pytest.mark.parametrize(
    "options",
    [{"compression": "none", "use_dictionary": False}, {"compression": "zstd"}, {"data_page_version": "2.0"}],
)
def test_a_page_that_fails_its_checksum_is_refused(tmp_path, options):
    x, unused = np.random.default_rng(1).normal(size=(2, 6000))
    table, path = pa.table({"unused": unused, "x": x, "y": 2 * x}), tmp_path / "t.parquet"
    pq.write_table(table, path, write_page_checksum=True, row_group_size=300, write_page_index=True, **options)
    sound, groups = path.read_bytes(), pq.read_metadata(path)

    def damage(group, column):
        chunk, content = groups.row_group(group).column(column), bytearray(sound)
        content[(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 3] ^= 1
        path.write_bytes(content)

    damage(3, 0)
    assert lw.fit("y ~ x", path).coef.tolist() == [0, 2]
    for group in (0, 19):
        damage(group, 2)
        with pytest.raises(lw.LeastwiseError, match="column 'y' fails its checksum"):
            lw.fit("y ~ x", path)
