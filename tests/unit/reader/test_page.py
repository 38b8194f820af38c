"""No value that Postgres can store keeps a page from being parsed."""

import pytest

from pipeline.reader.page import parse_item


def test_a_number_that_no_float_can_hold_is_none():
    huge = "1" + "0" * 400
    row = f'{{"id": "7", "text": "[{huge}\\"", "meta": {{"n": -{huge}, "ok": [1.5, true]}}}}'
    assert parse_item(row) == {"id": "7", "text": f'[{huge}"', "meta": {"n": None, "ok": [1.5, True]}}


@pytest.mark.parametrize(("opening", "closing", "key"), [("[", "]", 0), ('{"k": ', "}", "k")])
def test_nesting_is_cut_where_it_is_too_deep(opening, closing, key):
    item = parse_item(f'{{"id": "7", "meta": {opening * 2000}"]"{closing * 2000}, "likes": 3}}')
    value, depth = item["meta"], 1
    while value is not None:
        value, depth = value[key], depth + 1
    assert (item["likes"], depth) == (3, 200)
