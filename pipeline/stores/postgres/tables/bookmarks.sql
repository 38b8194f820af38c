-- A copy of each lane's committed offsets, for when Kafka forgets a consumer group.
CREATE TABLE IF NOT EXISTS {schema}.bookmarks (
    topic text,
    part integer,
    position bigint NOT NULL,
    PRIMARY KEY (topic, part)
);
