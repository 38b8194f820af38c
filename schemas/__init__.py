"""The formats of everything that travels on Kafka."""
