"""The rules that several cores share. Nothing here does I/O or reads a clock."""
