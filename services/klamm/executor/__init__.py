"""The executor makes its nodes match its leases and reports what exists. It decides nothing.

`agent` holds the lease protocol, `link` carries it over Kafka, and `drivers` run the attempts.
"""
