"""What travels on Klamm's topics and through its API.

The modules here are public: jobs, queues, commands, events and statuses. Those in `private`
are for Klamm's own services.
"""
