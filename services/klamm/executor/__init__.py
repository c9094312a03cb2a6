"""Makes its nodes match its leases, and reports what exists. It decides nothing."""
