-- Fanline's tables as release 0.2.0 made them, in the namespace `fanline`.
CREATE SCHEMA IF NOT EXISTS fanline;

CREATE TABLE IF NOT EXISTS fanline.state (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    format integer NOT NULL DEFAULT 2,
    epoch bigint NOT NULL DEFAULT 0,
    epoch_reason text NOT NULL DEFAULT '',
    rules text NOT NULL DEFAULT '',
    paused text[] NOT NULL DEFAULT '{}',
    gap_lsn pg_lsn,
    slot_reader text NOT NULL DEFAULT '',
    files oid[] NOT NULL DEFAULT '{}'
);

CREATE TABLE IF NOT EXISTS fanline.modes (
    author_id int8 PRIMARY KEY,
    pulled boolean NOT NULL,
    pinned boolean NOT NULL DEFAULT false,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE IF NOT EXISTS fanline.heartbeat (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    beat_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS fanline.redis_servers (replid text PRIMARY KEY);

CREATE TABLE IF NOT EXISTS fanline.settled_letters (
    part integer,
    position bigint,
    outcome text NOT NULL,
    settled_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (part, position)
);

CREATE TABLE IF NOT EXISTS fanline.bookmarks (
    topic text,
    part integer,
    position bigint NOT NULL,
    PRIMARY KEY (topic, part)
);

INSERT INTO fanline.state DEFAULT VALUES ON CONFLICT DO NOTHING;

UPDATE fanline.state SET format = 2 WHERE format < 2;

INSERT INTO fanline.heartbeat DEFAULT VALUES ON CONFLICT DO NOTHING;
