"""The `[mapping]` section of the settings: which tables hold the feed, and its rules.

The defaults describe the starter schema.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _by_name(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in value}
    return value


def _switch(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return value


# Response key to column. A plain list of columns keeps their names.
Fields = Annotated[dict[str, str], BeforeValidator(_by_name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Table(Section):
    schema_name: str = Field("public", alias="schema")
    table: str


class Posts(Table):
    table: str = "posts"
    id: str = "id"
    author: str = "author_id"
    created_at: str = "created_at"
    order_by: Literal["created_at", "id"] = "created_at"
    time_zone: str | None = None
    fields: Fields = {"body": "body"}
    candidate: str = "p.deleted_at IS NULL AND NOT p.is_private"
    visible: str | None = None


class Follows(Table):
    table: str = "follows"
    follower: str = "follower_id"
    followee: str = "followee_id"
    counts: str = "true"


class Users(Table):
    table: str = "users"
    id: str = "id"
    fields: Fields = {"handle": "handle"}
    visible: str = "u.suspended_at IS NULL"


class Blocks(Table):
    table: str = "blocks"
    blocker: str = "blocker_id"
    blocked: str = "blocked_id"
    active: str = "true"


class Mutes(Table):
    table: str = "mutes"
    muter: str = "muter_id"
    muted: str = "muted_id"
    active: str = "m.expires_at IS NULL OR m.expires_at > now()"


class Mapping(Section):
    """`users`, `blocks` and `mutes` are left out only by saying `false`, never by forgetting them."""

    own_posts: bool = False
    posts: Posts = Posts()
    follows: Follows = Follows()
    users: Annotated[Users | None, BeforeValidator(_switch)] = Users()
    blocks: Annotated[Blocks | None, BeforeValidator(_switch)] = Blocks()
    mutes: Annotated[Mutes | None, BeforeValidator(_switch)] = Mutes()
