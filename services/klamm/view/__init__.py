"""Statuses, made from the rescheduler's records and events. No decision rests on them."""
