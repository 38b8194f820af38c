-- Whether an author is pushed or pulled. An author without a row is pushed.
CREATE TABLE IF NOT EXISTS {schema}.modes (
    author_id {user_type} PRIMARY KEY,
    pulled boolean NOT NULL,
    pinned boolean NOT NULL DEFAULT false,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
