"""Decides which jobs hold quota, and which must give it up."""
