"""A mistake in the settings file stops start-up, with its place and the nearest right name."""

import pytest

from pipeline.config.loading import load_settings
from pipeline.errors import UsageError
from tests.support import mastodon
from tests.support.mastodon import edited


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edited("order_by", "orderby"), "`mapping.posts.orderby` is not a setting. The nearest is `order_by`"),
        (edited("[mapping.mutes]", "[mapping.mute]"), "`mapping.mute` is not a setting. The nearest is `mutes`"),
        (edited("blocker =", "Blocker ="), "`mapping.blocks.Blocker` is not a setting. The nearest is `blocker`"),
        (edited('order_by = "id"', 'order_by = "ID"'), "`mapping.posts.order_by`: .* 'created_at' or 'id'"),
        ("[maping]", "`maping` is not a setting. The nearest is `mapping`"),
        ("[mapping.posts]\nshema = 'a'", "The nearest is `schema`"),
        ("[mapping.posts]\nfields = 'body'", "`mapping.posts.fields`: .*a list of columns"),
        ("[mapping.posts]\nfields = { '' = 'body' }", "`mapping.posts.fields.*at least 1"),
        (f"[mapping.posts]\nfields = {{ {'k' * 64} = 'body' }}", "`mapping.posts.fields.*63 bytes"),
        ("[mapping.posts]\nvisible = ' '", "`mapping.posts.visible`: .*empty"),
        ('[mapping.posts]\ntable = "a\\u0000"', "`mapping.posts.table`: .*NUL"),
        ("[mapping]\nfeed_cap = 9", "`mapping.feed_cap` is not a setting. .* above the first"),
        ("[mapping]\nusers = 'no'", "`mapping.users`"),
        ("[mapping]\nusers =\u00a0false", "line 2, column 8.* no-break space"),
        ("[mapping.posts]\ntable = \u201cposts\u201d", "left double quotation mark"),
        ("[mapping\n", "is not valid TOML.*line 1"),
    ],
    ids=lambda value: value[-25:].strip(),
)
def test_a_wrong_key(tmp_path, text, message):
    (tmp_path / "fanline.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=f"fanline.toml.*{message}"):
        load_settings(tmp_path / "fanline.toml")


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    (tmp_path / "windows.toml").write_text(mastodon.CONFIG, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "windows.toml") == load_settings(mastodon.EXAMPLES / "mastodon.toml")
