"""Runs the example of the guide to backups, as it stands there."""

from tests.support.examples import example


def test_a_local_cluster_is_restored_into_another(shell):
    try:
        printed = shell.run(example("how-to/backup.md", "local").text)
    finally:
        shell.run("klamm down --dir old; klamm down --dir new")
    assert "in 6 partitions" in printed.partition("restored 1 job")[2]
