-- The workers and readers that are running, each with its mapping.
--   checked_at: when it last looked for changes to the functions and types that its rules use
CREATE TABLE IF NOT EXISTS {schema}.processes (
    id uuid PRIMARY KEY,
    kind text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    mapping json NOT NULL,
    checked_at timestamptz NOT NULL,
    reported_at timestamptz NOT NULL DEFAULT now()
);
