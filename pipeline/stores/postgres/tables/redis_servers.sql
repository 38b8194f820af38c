-- The replication ids of the Redis servers that have held the cache.
CREATE TABLE IF NOT EXISTS {schema}.redis_servers (replid text PRIMARY KEY);

-- The primaries that may be written to in this epoch: one server, or all those of one cluster.
CREATE TABLE IF NOT EXISTS {schema}.redis_claim (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    replids text[] NOT NULL DEFAULT ARRAY[]::text[]
);

INSERT INTO {schema}.redis_claim DEFAULT VALUES ON CONFLICT DO NOTHING;
