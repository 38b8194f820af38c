"""A rule means the same in every statement as it does on its own table."""

import pytest

RULES = {
    "what looks like a parameter": "p.body NOT IN ('$user', ':me $1 {posts}', $$'$limit$$) /* /* */ $posts */",
    "a bare column that is also a field of the response": "body <> '$user' AND created_at IS NOT NULL",
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
async def test_a_rule_hides_just_the_posts_that_it_says(new_site, rule):
    site = await new_site(config=f'[mapping.posts]\ncandidate = "{rule}"', workers=0)
    await site.follow(1, 2)
    hidden, shown = await site.post(2, 2)
    await site.db.execute("UPDATE posts SET body = '$user' WHERE id = $1", int(hidden))
    assert await site.walk(1) == [shown]
