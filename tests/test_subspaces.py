import numpy as np
import pytest
from helpers import write

from moon.subspaces import division, statistics
from moon.subspaces.ap_table import read_ap_table
from moon.subspaces.files import read_subspaces, write_subspaces
from morcnn.data.labels import Labels
from morcnn.errors import ConfigError, DataError

TABLE = "Method,a,b c,mAP\nfirst,88.5,31.5,60\nsecond,80.5,35.5,58\n"


def test_statistics_count_objects_and_their_images():
    def image(*rows):
        return Labels(
            np.array([[0, 0, w, h, 0] for w, h, _ in rows]),
            np.array([row[2] for row in rows]),
            None,
        )

    table = statistics.of_labels([image((4, 2, 0), (2, 8, 0), (3, 3, 1)), image((6, 2, 0))], "abc")
    np.testing.assert_equal(table[1:5], ([12, 9, np.nan], [3, 1, np.nan], [3, 1, 0], [2, 1, 0]))
    np.testing.assert_allclose(table.index, [12**0.5 / 2.5 * np.log(1.5), 0, np.nan])


def test_division_by_index():
    index = np.array([100, 3, np.nan, 110, 2.5, 20])
    assert division.by_index(index, 3) == division.by_index(index) == [[1, 4], [5], [0, 3], [2]]
    assert division.by_index(np.array([5.0])) == [[0]]
    with pytest.raises(ConfigError, match="cannot make 6"):
        division.by_index(index, 6)


def test_every_pair_in_a_group_satisfies_equation_4():
    for _ in range(20):
        index, aps = np.random.uniform(0, 200, 12), np.random.uniform(0.3, 0.9, (5, 12))
        gap, mean, variance = (
            np.abs(x[:, None] - x) for x in (index / np.ptp(index), aps.mean(0), aps.var(0))
        )
        linked, groups = (
            (gap < mean + variance) | np.eye(12, dtype=bool),
            division.by_accuracy(index, aps),
        )
        assert sorted(sum(groups, [])) == list(range(12))
        for a in groups:
            assert all(linked[np.ix_(a, b)].all() == (a is b) for b in groups)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffResults, 2024\r\n\r\n" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").replace("Method", "").replace("b c", "B-C"),
        TABLE.replace(".5", ".5%").replace("first", '"R-CNN, ours"'),
        "b c,a\n0.315,0.885\n0.355,0.805",
    ],
)
def test_ap_tables_as_people_save_them(tmp_path, text):
    aps = read_ap_table(write(tmp_path / "aps.csv", text), ["a", "b c"])
    np.testing.assert_allclose(aps, [[0.885, 0.315], [0.805, 0.355]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("b c", "x"), "line 1: no column for b c"),
        (TABLE.replace("35.5", "-"), "line 3: expected a number"),
        (TABLE.replace("88.5", "88,5"), "line 2: 5 cells"),
        (TABLE + "third,0.8,0.3,0.5", "line 4: fractions and percentages"),
        ("", "expected a header"),
    ],
)
def test_a_bad_ap_table_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_ap_table(write(tmp_path / "aps.csv", text), ["a", "b c"])


def test_subspace_files(tmp_path):
    write_subspaces(path := tmp_path / "groups.json", [["船", "b"], ["c"]])
    assert read_subspaces(write(path, b"\xef\xbb\xbf" + path.read_bytes())) == [["船", "b"], ["c"]]
    for text, message in (
        ('{\n"a":', "line 2"),
        ('{"subspaces": ["a"]}', "expected"),
        ('{"format_version": 2}', "later release"),
    ):
        with pytest.raises(DataError, match=message):
            read_subspaces(write(path, text))
