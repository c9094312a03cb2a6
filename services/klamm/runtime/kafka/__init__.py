"""The runtime on Kafka: one transaction for each batch."""
