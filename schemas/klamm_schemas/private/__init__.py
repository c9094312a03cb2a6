"""What Klamm's services say to each other and store.

These are slotted dataclasses that pydantic reads and writes, not models: a service holds
millions of them, and builds them from values that were checked at the door. A new field needs a
default, so that what an earlier release stored still loads.
"""
