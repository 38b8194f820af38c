-- A row that is updated every second, so that the slot advances and Debezium's delay can be measured.
CREATE TABLE IF NOT EXISTS {schema}.heartbeat (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    beat_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO {schema}.heartbeat DEFAULT VALUES ON CONFLICT DO NOTHING;
