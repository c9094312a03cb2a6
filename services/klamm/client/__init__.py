"""The Python client, which talks to a gateway."""
