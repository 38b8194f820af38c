import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadInput
from pipeline.reader.live.resume_tokens import ResumeToken, decode, encode

numbers = st.integers(0, 2**63 - 1)
tokens = st.builds(ResumeToken, st.integers(-1, 2**32), st.lists(numbers, max_size=20).map(tuple), numbers)


@given(tokens)
def test_an_event_id_comes_back_as_it_was(token):
    assert decode(encode(token)) == token


@given(tokens, st.integers(0), st.characters())
def test_a_damaged_event_id_is_refused(token, index, character):
    text = encode(token)
    index %= len(text)
    with pytest.raises(BadInput):
        decode(text[:index] + character * (character != text[index]) + text[index + 1 :])


def test_an_event_id_of_the_first_version_precedes_every_gap():
    assert decode("AZLOar9Kg5QAAwAB6H5w6A") == ResumeToken(0x6ABF4A83, (0, 3, 0, 1), gap_epoch=0)


def test_the_most_partitions_fit_a_header():
    assert len(encode(ResumeToken(2**32, (2**32 - 1,) * 1024))) < 8000
