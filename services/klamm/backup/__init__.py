"""`klamm backup` and `klamm restore`.

    live cluster ─ capture, cut ─▶ snapshot ─ file ─▶ snapshot ─ settling, repartition ─▶ loading

A snapshot is the cluster as a crash of all its services would have left it: each partition's
records, and what it had yet to read. A restore lets the real cores finish that reading in memory.
Then no message is under way, so the records can move to any number of partitions.
"""
