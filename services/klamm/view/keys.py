"""Where the view lives in Redis."""

from dataclasses import dataclass
from functools import cached_property

FORMAT_VERSION = 1
"""Part of every key. A release that changes the layout raises it, and so rebuilds the view."""


def prefix_of(cluster_id: str) -> str:
    return f"klamm:{FORMAT_VERSION}:{cluster_id}:"


@dataclass(frozen=True)
class Keys:
    """The Redis keys of one partition."""

    cluster_id: str
    partition: int

    @cached_property
    def prefix(self) -> str:
        return f"{prefix_of(self.cluster_id)}{self.partition}:"

    @property
    def cursor(self) -> str:
        """A hash with the fields of a `Cursor`."""
        return self.prefix + "cursor"

    @property
    def ids(self) -> str:
        """A hash from job id to uid."""
        return self.prefix + "ids"

    @property
    def arrivals(self) -> str:
        """The uids, sorted by arrival."""
        return self.prefix + "arrivals"

    @property
    def counts(self) -> str:
        """A hash from a counter's name to its number of jobs.

        A projector of an earlier release does not keep it. So it holds only while the cursor's
        `counted_by` is its `owner`.
        """
        return self.prefix + "counts"

    @property
    def counted(self) -> str:
        """A hash from uid to the counter that the job adds to."""
        return self.prefix + "counted"

    @property
    def catalog(self) -> str:
        return self.prefix + "catalog"

    @property
    def samples(self) -> str:
        """A hash of the records of `catalog` that hold samples, which few readers want."""
        return self.prefix + "samples"

    @property
    def reruns(self) -> str:
        """A hash from the uid of each rerun of failed indexes to its `rerun_of`."""
        return self.prefix + "reruns"

    @property
    def links(self) -> str:
        """The sorted set that `klamm.view.links` describes. It holds while `counts` does."""
        return self.prefix + "links"

    @property
    def schedules(self) -> str:
        """A hash of the `ScheduleRecord`s of `catalog`, which few readers want."""
        return self.prefix + "schedules"

    @property
    def schedule_specs(self) -> str:
        return self.prefix + "schedules:specs"

    @property
    def usage_days(self) -> str:
        """A set of the days that have usage."""
        return self.prefix + "usage:days"

    def usage(self, day: str) -> str:
        """A hash of a day's records from `usage-by-hour`, by `<queue>/<pool>/<hour>`."""
        return f"{self.prefix}usage:{day}"

    def history(self, key: str) -> str:
        """`<time>:<value>` for the latest values of a key of `catalog`, sorted by time."""
        return f"{self.prefix}history:{key}"

    def explanation(self, key: str) -> str:
        """The `Explanation` under a key of `catalog`, for a short time."""
        return f"{self.prefix}{key}"

    def job(self, uid: str) -> str:
        """A hash of the job's records from `job-progress` other than results, its `id`
        and its `links`. `klamm.view.job_hash` reads it."""
        return f"{self.prefix}job:{uid}"

    def results(self, uid: str) -> str:
        """`<number>:<ResultRecord>` for each of the job's results, sorted by index."""
        return f"{self.prefix}results:{uid}"

    def attempts(self, uid: str) -> str:
        """The latest event of each attempt, sorted by position."""
        return f"{self.prefix}attempts:{uid}"

    def logs(self, uid: str) -> str:
        """`<seq>:<offset in the logs topic>` for each chunk, sorted by its attempt's position."""
        return f"{self.prefix}logs:{uid}"
