"""Summaries of the scheduler's state, for the view and for other services.

Each `publish` returns when it should be called again, or None if it has nothing in hand.
"""
