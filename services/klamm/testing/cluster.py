"""What a test gets."""

import pickle
from pathlib import Path

from klamm.client.blocking import Client
from klamm.testing.emptying import empty
from klamm.testing.scripts import Outcome, Script
from klamm.testing.servers import Servers


class Cluster:
    """A running Klamm, whose topics have the default prefix and one partition each.

    Its one node is this machine, and offers 64 CPUs, 256 GiB and 8 GPUs whatever it has.
    """

    def __init__(self, servers: Servers, client: Client, token: str, folder: Path) -> None:
        self.kafka = servers.kafka
        """`host:port`."""
        self.redis = servers.redis
        self.gateway = client.url
        self.token = token
        """An admin's."""
        self.client = client
        self.folder = folder
        """It holds the logs of the services that run as processes."""
        self.killed = servers.killed
        self.scripts_file = folder / "scripts"
        self._save_scripts([])

    @property
    def variables(self) -> dict[str, str]:
        """Those by which a client or the `klamm` command finds this cluster."""
        return {
            "KLAMM_GATEWAY": self.gateway,
            "KLAMM_TOKEN": self.token,
            "KLAMM_KAFKA": self.kafka,
            "KLAMM_REDIS": self.redis,
        }

    def script(self, ids: str, *outcomes: Outcome, index: int | None = None) -> None:
        """From now on, the jobs whose id matches this shell pattern are not run.

        Their attempts get these outcomes in turn, and the last one repeats. With none they succeed
        at once. Of several scripts that match, the latest counts.
        """
        if wrong := [outcome for outcome in outcomes if not isinstance(outcome, Outcome)]:
            raise TypeError(f"{wrong[0]!r} is no klamm.testing.Outcome")
        self._save_scripts([*self._scripts, Script(ids, index, outcomes or [Outcome()])])

    def reset(self) -> None:
        """Removes all jobs, schedules, definitions, cordons, events, dead letters and scripts."""
        if self.client.is_closed:
            self.client = Client(self.gateway, self.token)
        empty(self.client, self.kafka)
        self._save_scripts([])

    def _save_scripts(self, scripts: list[Script]) -> None:
        self._scripts = scripts
        # In one move, since the executor may read it at any time.
        fresh = self.scripts_file.with_suffix(".new")
        fresh.write_bytes(pickle.dumps(scripts))
        fresh.replace(self.scripts_file)
