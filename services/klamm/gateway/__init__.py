"""The HTTP API: commands go to Kafka, and statuses come from the view. It keeps nothing."""
