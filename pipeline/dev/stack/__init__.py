"""Real Postgres, Redis, Kafka and Kafka Connect with Debezium, as plain processes on loopback."""

from pipeline.dev.stack.stack import Stack

__all__ = ["Stack"]
