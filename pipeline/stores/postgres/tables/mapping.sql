-- The mapping that `fanline init` last adopted, and the digest of its stored rules as in `state.rules`.
CREATE TABLE IF NOT EXISTS {schema}.mapping (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    rules text NOT NULL,
    mapping json NOT NULL
);
