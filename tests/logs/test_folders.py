"""A folder gives each of its rows once, and a file of a kind that is not read is named for what it is."""

import gzip
import json
import pickle
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recstress import Refusal
from recstress.taxonomy import CLICK, REQUEST
from support.logs import MS, TWO, S, events, lines, parquet, write

ROWS = f"user,item,ts\n7,5,{S}\n8,6,{S + 1}\n"
LOG = Path("log")


def commit(version, *actions):
    write(lines(*actions), f"log/_delta_log/{version:020}.json")


def add(path, **more):
    return {"add": {"path": path, **more}}


def test_hive_folders_keep_their_columns():
    for kind, time in (("request", "14:05:09"), ("click", "14:05:10")):
        parquet(f"log/event={kind}/site=a%2Fb/date=2024-03-31/part-0.parquet", time=[time], user=[7], item=[5])
    assert events(LOG) == [(MS, REQUEST, "a/b", 7, 5), (MS + 1000, CLICK, "a/b", 7, 5)]


def test_what_tools_leave_in_a_folder_is_not_data():
    for name in ("a.csv", ".ipynb_checkpoints/a-checkpoint.csv", "_temporary/0/a.csv"):
        write(ROWS, f"log/{name}")
    for name in ("README.txt", "notes.md", "LICENSE", "part_manifest", "a.csv.sha256"):
        write("words", f"log/{name}")
    write("", "log/part-1.csv")
    write(gzip.compress(b""), "log/part-2.csv.gz")
    commit(0, {"commitInfo": {}})
    assert events(LOG) == TWO


def test_links_are_followed_and_nothing_counts_twice():
    write(f"user,item,ts\n7,5,{S}\n", "log/a.csv")
    write(f"user,item,ts\n8,6,{S + 1}\n", "elsewhere/b.csv")
    for name, target in (("latest.csv", "a.csv"), ("more", "../elsewhere"), ("again", "."), ("and again", ".")):
        (LOG / name).symlink_to(target)
    assert events(LOG) == TWO


def test_a_file_beside_its_compressed_copy_is_refused():
    write(ROWS, "log/a.csv")
    write(gzip.compress(ROWS.encode()), "log/a.csv.gz")
    with pytest.raises(Refusal, match=r"both a\.csv and a\.csv\.gz"):
        events(LOG)


def test_a_file_that_a_delta_commit_has_removed_is_not_data():
    for name in ("a.csv", "old.csv"):
        write(ROWS, f"log/{name}")
    commit(0, add("old.csv"))
    commit(1, {"commitInfo": {}}, {"remove": {"path": "old.csv"}}, add("a.csv"))
    assert events(LOG) == TWO


@pytest.mark.parametrize("given", ["log", "log/day=a b"])
def test_a_delta_table_is_read_at_its_latest_version(given):
    for name in ("rewritten before the checkpoint", "rewritten after it", "never committed"):
        write(ROWS, f"log/day=a b/{name}")
    write(f"user,item,ts\n7,5,{S}\n", "log/day=a b/kept")
    write(f"user,item,ts\n8,6,{S + 1}\n", "log/day=a b/new")
    kept, old, new = (f"day=a%20b/{name}" for name in ("kept", "rewritten after it", "new"))
    commit(9, add("day=a%20b/rewritten before the checkpoint"))
    parquet(f"log/_delta_log/{10:020}.checkpoint.parquet", add=[{"path": kept}, {"path": old}, None])
    commit(11, add(new), {"remove": {"path": old}}, add(kept), {"remove": {"path": kept}})
    assert events(Path(given)) == TWO


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (add("a.csv", deletionVector={"cardinality": 1}), "marks deleted rows"),
        ({"protocol": {"minReaderVersion": 4}}, "needs version 4 of the protocol"),
        ({"protocol": {"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]}}, "the feature catalogManaged"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "line 2: not an entry"),
        ({"sidecar": {"path": "more.parquet"}}, "sidecar"),
        (add("b.csv"), "b.csv is missing"),
        ({"add": 3}, "line 2: not an entry"),
        ([3], "line 2: not an entry"),
    ],
)
def test_a_delta_table_that_would_be_misread_is_refused(action, cause):
    write(ROWS, "log/a.csv")
    commit(0, add("a.csv"), action)
    with pytest.raises(Refusal, match=cause):
        events(LOG)


def mapped(mode, *fields):
    settings = {"configuration": {"delta.columnMapping.mode": mode}, "schemaString": json.dumps(struct(*fields))}
    return {"metaData": settings}


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def column(name, stored, number=0, kind="long"):
    metadata = {"delta.columnMapping.physicalName": stored, "delta.columnMapping.id": number}
    return {"name": name, "type": kind, "metadata": metadata}


@pytest.mark.parametrize("given", ["log", "log/a.parquet"])
def test_a_delta_table_s_columns_go_by_their_latest_names(given):
    parquet("log/a.parquet", ts=[MS, MS + 1000], user=[5, 6], item=[7, 8], user_id=[1, 1])
    commit(0, add("a.parquet"), mapped("name", *(column(name, name) for name in ("ts", "user", "item", "user_id"))))
    protocol = {"protocol": {"minReaderVersion": 3, "readerFeatures": ["columnMapping", "timestampNtz"]}}
    commit(1, protocol, mapped("name", column("ts", "ts"), column("item", "user"), column("user", "item")))
    assert events(Path(given)) == TWO


def test_a_delta_table_s_mapping_reaches_into_lists_and_partitions():
    listed = {"type": "array", "elementType": struct(column("item", "c-4"), column("ts", "c-5"))}
    fields = [column("user", "c-1", kind=struct(column("id", "c-2"))), column("events", "c-3", kind=listed)]
    rows = {"c-1": [{"c-2": 7}], "c-3": [[{"c-4": 5, "c-5": MS, "item": 1}]]}
    parquet("log/x7/a.parquet", **rows)
    commit(0, add("x7/a.parquet", partitionValues={"c-6": "request"}), mapped("name", *fields, column("event", "c-6")))
    assert events(LOG) == [(MS, REQUEST, 1, 7, 5)]


def test_a_delta_table_s_mapping_by_ids_may_stand_in_a_checkpoint():
    names = ("ts", "item", "user")
    schema = pa.schema(
        pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(n)}) for n, name in enumerate(names)
    )
    Path("log/_delta_log").mkdir(parents=True)
    pq.write_table(pa.table([[MS, MS + 1000], [7, 8], [5, 6]], schema=schema), "log/a.parquet")
    settings = mapped("id", *(column(name, "other", n) for n, name in enumerate(("ts", "user", "item"))))["metaData"]
    stored = pa.struct({"configuration": pa.map_(pa.string(), pa.string()), "schemaString": pa.string()})
    actions = {"add": [{"path": "a.parquet"}, None], "metaData": pa.array([None, settings], stored)}
    parquet(f"log/_delta_log/{3:020}.checkpoint.parquet", **actions)
    assert events(LOG) == TWO


@pytest.mark.parametrize(("versions", "lost"), [((1, 2), 0), ((0, 2), 1)])
def test_a_delta_table_that_has_lost_a_commit_is_refused(versions, lost):
    for version in range(3):
        write(ROWS, f"log/{version}.csv")
    for version in versions:
        commit(version, add(f"{version}.csv"))
    with pytest.raises(Refusal, match=f"lacks version {lost}.*remove _delta_log"):
        events(LOG)


@pytest.mark.parametrize("given", ["log", "log/data"])
@pytest.mark.parametrize(("sign", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")])
def test_other_tables_with_versions_are_refused(sign, kind, given):
    write(ROWS, "log/data/a.csv")
    write("{}", f"log/{sign}")
    with pytest.raises(Refusal, match=f"{kind} table"):
        events(Path(given))


def _tar(_, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(write(ROWS, "a.csv"))


def _sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql("events", database)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (pd.DataFrame.to_feather, "Feather"),
        (pd.DataFrame.to_orc, "ORC"),
        (pd.DataFrame.to_json, "lines=True"),
        (lambda frame, path: write(pickle.dumps(frame), path), "pickle"),
        (lambda _, path: write(b"Obj\x01\x04\x14avro.codec\xff", path), "Avro"),
        (lambda _, path: duckdb.connect(path).close(), "a database"),
        (_sqlite, "a database"),
        (_tar, "tar archive"),
    ],
)
def test_another_kind_of_file_is_not_blamed_on_its_encoding(save, cause):
    save(pd.read_csv(write(ROWS)), "other")
    with pytest.raises(Refusal, match=cause):
        events(Path("other"))


def test_lz4():
    with pa.CompressedOutputStream("export", "lz4") as file:
        file.write(ROWS.encode())
    assert events(Path("export")) == TWO
