"""Klamm on one machine: embedded, simulated, or as a cluster of local processes."""
