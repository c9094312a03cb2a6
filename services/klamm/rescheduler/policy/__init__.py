"""A job's rules, applied. Each function returns a value, and changes nothing."""
