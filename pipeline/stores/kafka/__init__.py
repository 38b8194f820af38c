"""Access to Kafka through aiokafka: topic names, provisioning, producing, and reading outside a consumer group."""
