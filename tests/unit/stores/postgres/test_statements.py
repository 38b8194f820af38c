"""Named parameters are numbered, and nothing in a user's rule is taken for one."""

import pytest

from pipeline.stores.postgres.statements import with_positions


def test_a_name_keeps_its_number():
    text, args = with_positions("SELECT $user::int8, $user_count, a[$user:$n]", {"n": 3, "user": 1, "user_count": 2})
    assert (text, args) == ("SELECT $1::int8, $2, a[$1:$3]", [1, 2, 3])


@pytest.mark.parametrize(
    "rule",
    [
        "p.body <> '$user :user $1 {user}'",
        "p.body <> 'it''s $user'",
        r"p.body <> '\' AND p.title <> '$user'",
        r"p.body <> E'\' $user' AND p.title <> e'''\'$user\\'",
        "p.body <> E'one' -- and\n'\\' $user'",
        r"p.day > date'\' OR p.body = '$user'",
        """p."$user" = p."it's" """,
        "p.body <> $$ $user ' $$ AND p.title <> $user$ $limit $$ $user$",
        "p.price$user > p.é$user",
        "p.tags[1:user] = p.tags[:user]",
        "true -- it's $user\n",
        "true /* $user /* nested */ it's $user */",
    ],
)
def test_a_rule_is_left_as_it_is(rule):
    assert with_positions(f"$limit ({rule}) $user 'x'", {"user": 1, "limit": 2}) == (f"$1 ({rule}) $2 'x'", [2, 1])


@pytest.mark.parametrize("values", [{"limit": 1}, {"user": 1, "limit": 2}])
def test_a_missing_or_unknown_value_is_named(values):
    with pytest.raises(TypeError, match=r"takes \['user'\], but was given \['limit'"):
        with_positions("SELECT $user", values)
