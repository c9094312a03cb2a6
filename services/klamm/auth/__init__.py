"""The tokens that callers of the gateway present, and the files that hold them."""
