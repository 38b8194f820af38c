-- The replication ids of the Redis servers that have held the cache.
CREATE TABLE IF NOT EXISTS {schema}.redis_servers (replid text PRIMARY KEY);
