"""The `[mapping]` section of the settings: which tables hold the feed, and its rules.

The defaults describe the starter schema.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_MAX_NAME_BYTES = 63


def _fields_from_list(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in value}
    if not isinstance(value, dict):
        raise ValueError('expected a list of columns, such as ["body"], or a table such as { text = "body" }')
    return value


def _from_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return value


def _check_text(value: str) -> str:
    if not value.strip():
        raise ValueError("it must not be empty. A rule that always holds is written `true`")
    if "\0" in value:
        raise ValueError("Postgres takes no NUL character")
    return value


def _check_length(name: str) -> str:
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise ValueError(f"Postgres cuts a name at {_MAX_NAME_BYTES} bytes, so choose a shorter one")
    return name


Rule = Annotated[str, AfterValidator(_check_text)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_check_text), AfterValidator(_check_length)]

# Response key to column. A plain list of columns keeps their names.
Fields = Annotated[dict[Name, Name], BeforeValidator(_fields_from_list)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Table(Section):
    schema_name: Name = Field("public", alias="schema")
    table: Name


class Posts(Table):
    table: Name = "posts"
    id: Name = "id"
    author: Name = "author_id"
    created_at: Name = "created_at"
    order_by: Literal["created_at", "id"] = "created_at"
    time_zone: Name | None = None
    fields: Fields = {"body": "body"}
    candidate: Rule = "p.deleted_at IS NULL AND NOT p.is_private"
    visible: Rule | None = None


class Follows(Table):
    table: Name = "follows"
    follower: Name = "follower_id"
    followee: Name = "followee_id"
    counts: Rule = "true"


class Users(Table):
    table: Name = "users"
    id: Name = "id"
    fields: Fields = {"handle": "handle"}
    visible: Rule = "u.suspended_at IS NULL"


class Blocks(Table):
    table: Name = "blocks"
    blocker: Name = "blocker_id"
    blocked: Name = "blocked_id"
    active: Rule = "true"


class Mutes(Table):
    table: Name = "mutes"
    muter: Name = "muter_id"
    muted: Name = "muted_id"
    active: Rule = "m.expires_at IS NULL OR m.expires_at > now()"


class Mapping(Section):
    """The application's tables and rules.

    `users`, `blocks` and `mutes` apply unless they are set to `false`, so that none is left out by mistake.
    """

    own_posts: bool = False
    posts: Posts = Posts()
    follows: Follows = Follows()
    users: Annotated[Users | None, BeforeValidator(_from_boolean)] = Users()
    blocks: Annotated[Blocks | None, BeforeValidator(_from_boolean)] = Blocks()
    mutes: Annotated[Mutes | None, BeforeValidator(_from_boolean)] = Mutes()

    def as_document(self) -> dict[str, Any]:
        """Return the mapping as JSON values, under the keys of the settings file."""
        return self.model_dump(mode="json", by_alias=True)
