import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.times import format_time, parse_time
from pipeline.errors import BadInput


@given(st.integers(0, 253_402_300_799_999))
def test_a_printed_time_reads_back(at_ms):
    assert parse_time(format_time(at_ms), 0, "--since") == at_ms


def test_ages_and_zones():
    assert parse_time("1h30m", 10_000_000, "--since") == 10_000_000 - 5_400_000
    assert parse_time("1970-01-01t01:00:01+01:00", 0, "--since") == 1000
    for text in ("", "2", "-2h", "yesterday", "2027-01-01", "2027-01-01T00:00:00", "9" * 5000 + "h"):
        with pytest.raises(BadInput, match="--since takes"):
            parse_time(text, 0, "--since")
