"""What travels beside a command or an answer, and not in it.

A release refuses a field that it does not know, but passes over a header. So whatever Klamm adds
to a submit of its own accord goes here, and the submit still works where an older release reads it.
"""

USER = "klamm-user"
"""On a request or a record: the user of any job that names none. HTTP has it percent-encoded."""

LAG = "klamm-lag"
"""On a response: the services that are late, each with its seconds, as in `projector=42`."""

RERUN_OF = "klamm-rerun-of"
"""On a record: the uid of the job whose failed indexes this one runs again."""

REPLACES = "klamm-replaces"
"""On a record: the id of the first job of those that this one runs again, whole or in part."""

AFTER = "klamm-after"
"""On a record: the `arrival` of a job that this one must rank behind, in decimal."""
