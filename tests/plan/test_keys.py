import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recstress.ids import canonical
from recstress.logs.files.database import open_database
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.listing import key_in


@given(st.lists(st.text(min_size=1) | st.integers(-(2**65), 2**65).map(str), min_size=1))
def test_the_database_and_a_worker_agree_on_keys(ids):
    with open_database() as database:
        database.from_arrow(pa.table({"id": ids})).create("ids")
        found = database.sql(f"select {key_in(database, 'id')} from ids").fetchall()
    assert [key for (key,) in found] == keys_of(list(map(canonical, ids))).tolist()


def test_ids_that_look_alike_have_different_keys():
    ids = [f"{start}{number}{end}" for start in ("a", "sku-") for end in ("", "\0") for number in range(100_000)]
    assert len(set(keys_of(ids).tolist())) == len(ids)
