"""Mastodon's tables, its home feed as SQL written apart from the example mapping, and random writes to them."""

from tests.support import ROOT

EXAMPLES = ROOT / "docs" / "examples"
CONFIG = (EXAMPLES / "mastodon.toml").read_text()
SECRET = "SECRET-MATERIAL"
PAIR = """id bigserial PRIMARY KEY, account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
          target_account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE,
          UNIQUE (account_id, target_account_id)"""

SCHEMA = f"""
CREATE TABLE accounts (
    id bigint PRIMARY KEY, username varchar NOT NULL DEFAULT '', display_name varchar NOT NULL DEFAULT '',
    suspended_at timestamp, private_key text DEFAULT '{SECRET}');
CREATE SEQUENCE statuses_id_seq;
CREATE TABLE statuses (
    id bigint PRIMARY KEY
        DEFAULT (extract(epoch FROM clock_timestamp()) * 1000)::int8 << 16 | nextval('statuses_id_seq') & 65535,
    account_id bigint NOT NULL REFERENCES accounts ON DELETE CASCADE, text text NOT NULL DEFAULT 'toot text',
    visibility integer NOT NULL DEFAULT 0, created_at timestamp NOT NULL DEFAULT (now() AT TIME ZONE 'UTC'),
    updated_at timestamp, deleted_at timestamp, reply boolean NOT NULL DEFAULT false, in_reply_to_account_id bigint,
    reblog_of_id bigint, uri varchar DEFAULT '{SECRET}');
CREATE INDEX ON statuses (account_id, id DESC, visibility, updated_at) WHERE deleted_at IS NULL;
CREATE TABLE follows ({PAIR}, show_reblogs boolean NOT NULL DEFAULT true, uri varchar DEFAULT '{SECRET}');
CREATE INDEX ON follows (target_account_id, account_id);
CREATE TABLE blocks ({PAIR});
CREATE TABLE mutes ({PAIR}, expires_at timestamp);
"""

QUERY = """
WITH followed AS (SELECT target_account_id AS id, show_reblogs FROM follows WHERE account_id = $1),
shunned AS (
    SELECT target_account_id AS id FROM blocks WHERE account_id = $1
    UNION SELECT account_id FROM blocks WHERE target_account_id = $1
    UNION SELECT target_account_id FROM mutes
          WHERE account_id = $1 AND coalesce(expires_at, 'infinity') > timezone('UTC', now()))
SELECT s.id FROM statuses s JOIN accounts a ON a.id = s.account_id LEFT JOIN statuses o ON o.id = s.reblog_of_id
WHERE (a.id = $1 OR a.id IN (SELECT id FROM followed)) AND a.id NOT IN (SELECT id FROM shunned)
  AND a.suspended_at IS NULL AND s.deleted_at IS NULL AND s.visibility < 3
  AND CASE WHEN s.reply THEN s.in_reply_to_account_id IN (SELECT id FROM followed UNION VALUES ($1), (a.id))
           ELSE true END
  AND CASE WHEN s.reblog_of_id IS NULL THEN true
           WHEN o.id IS NULL OR o.deleted_at IS NOT NULL THEN false
           WHEN o.account_id IN (SELECT id FROM shunned) THEN false
           ELSE a.id NOT IN (SELECT id FROM followed WHERE NOT show_reblogs) END
ORDER BY s.id DESC"""

_A_STATUS = "(SELECT id FROM statuses ORDER BY id DESC OFFSET {n} LIMIT 1)"
_THE_PAIR = "account_id = {a} AND target_account_id = {b}"
_NEW_PAIR = "(account_id, target_account_id) VALUES ({a}, {b}) ON CONFLICT DO NOTHING"

WRITES = {
    "INSERT INTO statuses (account_id, visibility) VALUES ({a}, {n} % 5)": 20,
    "INSERT INTO statuses (account_id) SELECT {a} FROM generate_series(1, 6)": 3,
    "INSERT INTO statuses (account_id, reply, in_reply_to_account_id) VALUES ({a}, true, nullif({b}, 5))": 10,
    "INSERT INTO statuses (account_id, reblog_of_id) VALUES ({a}, " + _A_STATUS + ")": 12,
    "UPDATE statuses SET deleted_at = CASE WHEN deleted_at IS NULL THEN now() END WHERE id = " + _A_STATUS: 8,
    "UPDATE statuses SET visibility = {a} % 5 WHERE id = " + _A_STATUS: 5,
    "UPDATE statuses SET account_id = {a} WHERE id = " + _A_STATUS: 2,
    "UPDATE statuses SET text = 'edited', updated_at = now() WHERE account_id = {a}": 1,
    "DELETE FROM statuses WHERE id = " + _A_STATUS: 4,
    "INSERT INTO follows " + _NEW_PAIR: 10,
    "DELETE FROM follows WHERE " + _THE_PAIR: 10,
    "UPDATE follows SET show_reblogs = NOT show_reblogs WHERE target_account_id = {b} AND account_id % 2 = {n} % 2": 3,
    "INSERT INTO blocks " + _NEW_PAIR: 3,
    "DELETE FROM blocks WHERE account_id = {a}": 2,
    "INSERT INTO mutes " + _NEW_PAIR: 3,
    "UPDATE mutes SET expires_at = timezone('UTC', now()) + ({n} % 2 - 0.5) * interval '1 hour' "
    "WHERE account_id = {a}": 4,
    "UPDATE accounts SET suspended_at = CASE WHEN id = {a} THEN now() END, private_key = private_key || '.'": 1,
}


def edited(old, new):
    """Return the example settings file with one piece of its text replaced."""
    assert old in CONFIG
    return CONFIG.replace(old, new, 1)
