-- The drafts and scheduled posts that have yet to be announced.
--   check_at:      when to look at the post again, or NULL to wait for its next change
--   claimed_until: set while a worker is looking at it
--   rules:         the stored rules under which it was held back
CREATE TABLE IF NOT EXISTS {schema}.held_posts (
    post_id text PRIMARY KEY,
    held_at timestamptz NOT NULL DEFAULT now(),
    check_at timestamptz,
    claimed_until timestamptz,
    rules text NOT NULL
);

DO $$ BEGIN
    IF to_regclass('{schema}.held_posts_to_check') IS NULL THEN
        CREATE INDEX held_posts_to_check ON {schema}.held_posts (check_at) WHERE check_at IS NOT NULL;
    END IF;
END $$;

-- The value of state.gap_epoch when `init` last searched the posts for scheduled ones.
CREATE TABLE IF NOT EXISTS {schema}.scheduled_searches (gap_epoch bigint PRIMARY KEY);
