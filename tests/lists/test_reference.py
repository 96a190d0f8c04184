"""Lists held against their references."""

import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from recstress.analyze.lists.reference import PackedLists, Pairs

KEYS = st.integers(1, 12) | st.integers(2**64 - 3, 2**64 - 1)
LISTS = st.lists(KEYS, max_size=12).map(tuple)


@given(st.lists(st.tuples(LISTS, LISTS)))
def test_overlap_is_that_of_the_sets_of_items(pairs):
    lists = [items for items, _ in pairs]
    references = [reference for _, reference in pairs]
    expected = [len(set(first) & set(second)) / max(len(set(first)), len(set(second)), 1) for first, second in pairs]
    assert Pairs(lists, references).overlap().tolist() == expected
    assert list(Pairs(PackedLists.of(lists), PackedLists.of(references))) == pairs


def test_each_way_to_differ_shows_in_its_own_figure():
    reference = (1, 2, 3, 4, 5, 6)
    one_swapped, half_other, backwards, cut = (1, 2, 3, 4, 5, 9), (1, 2, 3, 7, 8, 9), reference[::-1], reference[:3]
    pairs = Pairs([one_swapped, half_other, backwards, cut], [reference] * 4)
    assert pairs.missing().tolist() == [0, 0.5, 0, 0.5]
    assert pairs.missing(excused=[0, 2, 0, 0]).tolist() == [0, 0, 0, 0.5]
    assert pairs.disorder().tolist() == [0, 0, 1, 0]
    assert pairs.is_cut().tolist() == [False, False, False, True]
    assert pairs.adds([9, 1, 9, 9]).tolist() == [True, False, False, False]


def test_the_supervisor_can_compare_lists_without_the_libraries_of_the_analysis():
    code = "import sys, recstress.analyze.witnesses.likeness; assert not {'pandas', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@given(LISTS)
def test_a_list_is_in_its_own_order_even_if_it_repeats_an_item(items):
    assert Pairs([items], [items]).disorder().tolist() == [0]
