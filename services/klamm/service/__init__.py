"""The shell of a process: its settings, logs, probes, signals and clocks."""
