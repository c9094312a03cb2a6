"""Decides which attempt runs on which node, and which executor is lost."""
