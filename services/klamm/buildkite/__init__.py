"""A source of jobs: runs one Buildkite agent on Klamm for each job of a Buildkite queue.

It stores nothing. A job's id in Klamm is its UUID, so submitting it again does no harm, and a label
tells the next process which jobs are this stack's.
"""
