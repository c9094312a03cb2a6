"""The user's side: reading files of jobs and queues, and talking to a gateway."""
