"""What the commands print. Nothing here parses options or talks to a cluster."""
