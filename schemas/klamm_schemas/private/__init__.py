"""What Klamm's services say to each other and store.

These are msgspec's structs, not pydantic's models: a service holds millions of them, and builds
them from values that were checked at the door. Those that it holds for each job are kept from the
garbage collector, so they must never be part of a cycle. A new field needs a default, so that what
an earlier release stored still loads.

Names on the wire never change. Where a field or a class has another name in Python, `name=` or
`tag=` gives the released one.
"""
