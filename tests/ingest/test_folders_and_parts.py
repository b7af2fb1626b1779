"""Which files make an input, what their paths add to it, and how it is known again."""

import json
import os
import shutil

import pandas as pd
import pytest

from dcosim import ingest
from dcosim._ingest.readers import open_source
from dcosim._ingest.sources import ReadOptions
from dcosim.errors import InputError

POSTS = pd.DataFrame({"id": range(40), "text": [f"café {'ab' * (1 + i % 7)}" for i in range(40)]})
WRITERS = {
    "csv": lambda path: POSTS.to_csv(path, index=False),
    "json": lambda path: POSTS.to_json(path, orient="records", lines=True, force_ascii=False),
    "parquet": lambda path: POSTS.to_parquet(path, row_group_size=5),
}


def write(path, form="parquet"):
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[form](path)
    return path


def opened(path, **options):
    return open_source(path, ReadOptions(**options))


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("pattern", ["", "/**/*", "/**/part*"])
def test_leftovers_are_not_data(tmp_path, form, pattern):
    for folder in (".", "_temporary/0", ".ipynb_checkpoints", "_checkpoints", "day=1/_temporary"):
        write(tmp_path / f"_out/{folder}/part-0.{form}", form)
    for name in ("_SUCCESS", "_committed_12", ".part-0.crc", "~$part.xlsx"):
        (tmp_path / "_out" / name).write_text("x")
    assert ingest(f"{tmp_path}/_out{pattern}").shape[0] == 40


def test_a_delta_table_with_removed_files_is_refused(tmp_path):
    write(tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log/0.json").write_text('{"add":{}}\n')
    assert ingest(tmp_path).shape[0] == 40
    (tmp_path / "_delta_log/1.json").write_text('{"remove":{}}\n')
    with pytest.raises(InputError, match="Delta table"):
        ingest(tmp_path)


@pytest.mark.parametrize(
    ("kind", "mark", "content"),
    [
        ("Delta", "_delta_log/0.json", '{"remove": {"path": "data/day=1/a.parquet"}}'),
        ("Delta", "_delta_log/0.json", '{"add": {"path": "data/day=1/b.parquet"}}'),
        ("Delta", "_delta_log/10.json", '{"add": {"path": "data/day=1/a.parquet"}}'),
        ("Hudi", ".hoodie/hoodie.properties", ""),
        ("Iceberg", "metadata/v2.metadata.json", "{}"),
    ],
)
def test_old_versions_of_a_table_are_not_read_by_any_way_in(tmp_path, kind, mark, content):
    part = write(tmp_path / "t/data/day=1/a.parquet")
    (tmp_path / "t" / mark).parent.mkdir()
    (tmp_path / "t" / mark).write_text(content)
    for way in ("", "t", "t/data", "t/data/day=1", "t/data/*", "t/**/*.parquet"):
        with pytest.raises(InputError, match=f"{kind} table"):
            ingest(tmp_path / way)
    assert ingest(part).shape[0] == 40


@pytest.mark.parametrize(("count", "text"), [(20, "red\nwine\n"), (2, "red\n\nwine\n")])
def test_a_glob_that_may_be_of_documents_is_asked_about(tmp_path, count, text):
    for number in range(count):
        (tmp_path / f"{number}.txt").write_text(text)
    with pytest.raises(InputError, match=r"format='folder'.*format='lines'"):
        ingest(tmp_path / "*.txt")
    assert ingest(tmp_path / "*.txt", format="folder").shape[0] == count


@pytest.mark.parametrize("name", ["000000_0", "part-0.c000.snappy"])
def test_parquet_parts_need_no_suffix(tmp_path, name):
    write(tmp_path / name), write(tmp_path / f"z{name}")
    assert ingest(tmp_path).shape[0] == ingest(tmp_path / "*").shape[0] == 80


def test_only_folders_below_the_input_are_fields(tmp_path):
    root = tmp_path / "label=old/posts"
    paths = [write(root / f"a/id={k}/0.parquet") for k in "xy"]
    for source in (root, paths[0], f"{root}/*/*/*.parquet", paths):
        assert ingest(source).labels is None
    paths = [write(root / f"b/label={k}/0.parquet") for k in ("007", "y")]
    for source in (root / "b", f"{root}/b/label=*", f"{root}/b/*/*.parquet", paths):
        assert list(ingest(source).labels) == ["007"] * 40 + ["y"] * 40


@pytest.mark.parametrize("groups", [[2020, 2020, 2021], list("aab")])
def test_a_partitioned_dense_table(tmp_path, groups):
    frame = pd.DataFrame({"tea": [1, 2, 3], "jam": [0, 5, 6]}, list("xyz"))
    frame.assign(group=groups).to_parquet(tmp_path / "x", partition_cols=["group"])
    corpus = ingest(tmp_path / "x")
    assert corpus.to_scipy().toarray().tolist() == frame.to_numpy().tolist()
    assert (list(corpus.row_names), list(corpus.column_names)) == (list("xyz"), ["tea", "jam"])


def test_a_fault_far_down_has_its_line(tmp_path):
    line = json.dumps({"text": "word " * 100}) + "\n"
    (tmp_path / "x.jsonl").write_text(line * 1500 + "{oops\n" + line)
    with pytest.raises(InputError, match="line 1501 is not valid JSON"):
        ingest(tmp_path / "x.jsonl")


@pytest.mark.parametrize("name", ["docs", "docs/a/x.txt"])
def test_input_is_known_by_its_content(tmp_path, name):
    (tmp_path / "one/docs/a").mkdir(parents=True)
    (path := tmp_path / "one/docs/a/x.txt").write_text("paper tray")
    first = opened(tmp_path / "one" / name).identify()
    os.utime(path, (1, 1))
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert opened(tmp_path / "two" / name).identify() == first
    path.write_text("paper trap")
    os.utime(path, (1, 1))
    assert opened(tmp_path / "one" / name).identify() != first


def test_a_renamed_label_folder_is_another_input(tmp_path):
    write(tmp_path / "table/label=a/0.parquet"), write(tmp_path / "docs/label=a/0.txt", "csv")
    for root in (tmp_path / "table", tmp_path / "docs"):
        first = opened(root).identify()
        (root / "label=a").rename(root / "label=b")
        assert opened(root).identify() != first
