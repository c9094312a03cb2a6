"""Lets a string command in a container be stopped as a list would be.

A container ends with its first process. A shell that died of SIGTERM would so take its command
with it, and leave it neither its grace nor its exit code.
"""

PATIENT_SHELL = "trap 'set -- $?; wait; exit $(($1 ? $1 : 143))' TERM; "
"""Goes before the command. A shell runs a trap once its present command has ended, and this one
starts no other. It never exits with 0, since the rest of the command has not run."""
