-- The versions of the functions, types and other objects with which the stored rules were last seen.
CREATE TABLE IF NOT EXISTS {schema}.rule_objects (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    rules text NOT NULL,
    versions text[] NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT '-infinity'
);
