-- What change capture last saw of the database. A restore or a failover brings back a row that no longer fits.
--   server, storage, publication: fingerprints of the running server, of Fanline's tables and of the publication
--   gap_reason:                   why `state.gap_lsn` is set
--   reset_until:                  the lease of a process that is resetting the connector; past, if it did not finish
--   allows_unlimited_wal:         `init --allow-unlimited-wal` accepted a server without a limit
CREATE TABLE IF NOT EXISTS {schema}.capture (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    server text,
    storage text,
    publication text,
    gap_reason text NOT NULL DEFAULT '',
    reset_until timestamptz,
    allows_unlimited_wal boolean NOT NULL DEFAULT false
);

INSERT INTO {schema}.capture DEFAULT VALUES ON CONFLICT DO NOTHING;

-- Lets a worker, whose role may not manage slots, replace Fanline's slot when it is confirmed past the end of the WAL.
-- It also makes a missing one, so that an interrupted call can be repeated. It never touches a sound slot.
CREATE OR REPLACE FUNCTION {schema}.repair_slot() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own name := btrim('{schema}', '"');
BEGIN
    PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots
    WHERE slot_name = own AND database = current_database() AND confirmed_flush_lsn > pg_current_wal_insert_lsn();
    IF EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = own) THEN
        RETURN;
    ELSIF current_setting('server_version_num')::int >= 170000 THEN
        PERFORM pg_create_logical_replication_slot(own, 'pgoutput', failover => true);
    ELSE
        PERFORM pg_create_logical_replication_slot(own, 'pgoutput');
    END IF;
END $$;
