-- The dead letters that have been redriven or discarded.
CREATE TABLE IF NOT EXISTS {schema}.settled_letters (
    part integer,
    position bigint,
    outcome text NOT NULL,
    settled_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (part, position)
);
