"""Absurd settings get a short refusal that names the cause."""

import pytest

from pipeline.config.loading import load_settings
from pipeline.config.settings import Settings
from pipeline.errors import UsageError

LONG = "k" * 400_000
FILES = {
    "integer": (f"feed_cap = {'9' * 5000}", "too many digits"),
    "shorter integer": (f"push_below = {'9' * 4000}", "push_below"),
    "hexadecimal": (f"push_below = 0x{'f' * 5000}", "push_below"),
    "integer for a float": (f"ranking_half_life_hours = {'9' * 4000}", "ranking_half_life_hours"),
    "nested arrays": (f"feed_cap = {'[' * 5000}", "nested too deeply"),
    "dotted key": (f"\n{'a.' * 450_000}a = 1", "line 2 has too many dots"),
    "quoted parts": ('"a\\"" . \'b\' . ' * 4000 + "a = 1", "too many dots"),
    "dotted section": (f"[{'a.' * 20_000}a]", "too many dots"),
    "dotted inline key": (f"mapping = {{ {'a.' * 20_000}a = 1 }}", "too many dots"),
    "long key": (f"{LONG} = 1", "is not a setting"),
    "long inner key": (f"[mapping.posts]\n{LONG} = 1", "is not a setting"),
    "long section twice": (f"[{LONG}]\n[{LONG}]", "twice.*line 2"),
    "long path": (f"connect_ca_file = '{LONG}'", "connect_ca_file.*too long"),
    "code fence": ("```toml\nfeed_cap = 9\n```", "line 1.*remove the Markdown"),
    "many keys": ("[mapping]\n" + "".join(f"k{n} = 1\n" for n in range(5000)), "4,980 more"),
}


def assert_refused(message, path=None):
    with pytest.raises(UsageError, match=message) as refusal:
        load_settings(path)
    assert len(str(refusal.value)) < 5000
    assert max(map(len, str(refusal.value).splitlines())) < 700


@pytest.mark.parametrize("name", FILES)
def test_in_the_file(tmp_path, name):
    text, message = FILES[name]
    (tmp_path / "fanline.toml").write_text(text)
    assert_refused(message, tmp_path / "fanline.toml")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAPPING", "[" * 50_000),
        ("RANKING_ENGAGEMENT", '{"a":' * 10_000),
        ("MAPPING", '{"a":' * 600 + "1" + "}" * 600),
        ("MAPPING", f'{{"{LONG[:40_000]}": 1}}'),
        ("RANKING_ENGAGEMENT", f'{{"a": {"9" * 5000}}}'),
        ("FEED_CAP", "9" * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_in_a_variable(monkeypatch, name, value):
    monkeypatch.setenv(f"FANLINE_{name}", value)
    assert_refused(f"FANLINE_{name}")


def test_a_band_that_is_upside_down_names_the_other_setting():
    with pytest.raises(ValueError, match="set FANLINE_PUSH_BELOW too"):
        Settings(pull_above=10)
