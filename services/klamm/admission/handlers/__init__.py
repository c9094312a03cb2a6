"""What each message and decision does to admission's state."""
