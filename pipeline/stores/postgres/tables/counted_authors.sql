-- The large or pulled authors that the classifier tracks. The route stage sends it their posts without counting their
-- followers, and the follows stage tells it of each change to their follows.
CREATE TABLE IF NOT EXISTS {schema}.counted_authors (author_id {user_type} PRIMARY KEY);

-- A running total of the unfollows whose event names no author, as under a surrogate key and the default replica
-- identity. Any author may have lost these followers.
CREATE TABLE IF NOT EXISTS {schema}.unattributed_unfollows (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    total bigint NOT NULL DEFAULT 0
);

INSERT INTO {schema}.unattributed_unfollows DEFAULT VALUES ON CONFLICT DO NOTHING;
