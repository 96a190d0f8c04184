from recstress.drive.cluster.orders import Ask, decode_order, encode
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.plan.rows import blank


def test_rows_reach_a_worker_with_whatever_their_columns_hold():
    rows = blank(3)
    contents = [None, {"logged_body": b"\xff"}, {"history": [7, "a"], "columns": {"user.tags": [10**24, 0.5, None]}}]
    rows["content"], rows["seq"] = contents, [4, 5, 6]
    arrived = decode_order(encode(Ask(PackedRows.of(rows), 1, 1))).rows.unpack()
    assert (arrived["content"].tolist(), arrived["seq"].tolist()) == (contents, [4, 5, 6])
    assert rows["content"].tolist() == contents
