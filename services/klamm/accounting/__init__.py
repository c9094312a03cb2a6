"""Keeps what each queue has used, by hour and day. It runs on Faust."""
