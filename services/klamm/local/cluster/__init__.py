"""`klamm up`: Kafka, Redis and every service as processes on this machine."""
