"""Change data capture: the publication, the replication slot, the Debezium connector, and their monitoring."""
