"""Other schedulers, each started on loopback and given the same work as Klamm."""
