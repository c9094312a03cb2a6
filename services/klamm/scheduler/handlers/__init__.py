"""What each message, report and decision does to the scheduler's state, and what it sends."""
