"""What `submit` and `run` share: from flags, files and a command to the jobs to send."""
