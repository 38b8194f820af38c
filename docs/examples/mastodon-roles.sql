-- The three roles for mastodon.toml. None is a superuser. Give each a password afterwards.
-- `mastodon` owns the tables, in the database `mastodon_production`.

-- Runs init and uninstall. Only a table's owner may publish it.
CREATE ROLE fanline_admin LOGIN REPLICATION IN ROLE mastodon;
GRANT CREATE, TEMPORARY ON DATABASE mastodon_production TO fanline_admin;

-- Debezium. It takes no snapshot, so it needs no grant on the application's tables.
CREATE ROLE fanline_connector LOGIN REPLICATION;

-- Workers, readers and on-call tools. Grants by column keep private_key out of their reach.
CREATE ROLE fanline_runtime LOGIN;
GRANT USAGE ON SCHEMA public TO fanline_runtime;
GRANT SELECT ON statuses, follows, blocks, mutes TO fanline_runtime;
GRANT SELECT (id, username, display_name, suspended_at) ON accounts TO fanline_runtime;
ALTER ROLE fanline_runtime SET jit = off;
