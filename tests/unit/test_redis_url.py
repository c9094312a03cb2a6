import asyncio

import pytest

from klamm.errors import BadInputError
from klamm.service.settings import ServiceSettings
from klamm.view.connection import connect


def pool_of(url):
    """Nothing is connected to until the first command."""

    async def read():
        async with connect(ServiceSettings(redis=url)) as redis:
            return redis.connection_pool

    return asyncio.run(read())


def test_a_sentinel_url_names_the_sentinels_the_primary_and_both_logins():
    pool = pool_of("rediss+sentinel://ada:p%40ss@a,b:1,[::1]:2/main/3?sentinel_password=s")
    own = pool.connection_kwargs
    assert (pool.service_name, own["username"], own["password"], own["db"]) == (
        "main",
        "ada",
        "p@ss",
        3,
    )
    sentinels = [client.connection_pool for client in pool.sentinel_manager.sentinels]
    assert [
        [s.connection_kwargs[key] for key in ("host", "port", "password")] for s in sentinels
    ] == [
        ["a", 26379, "s"],
        ["b", 1, "s"],
        ["::1", 2, "s"],
    ]
    assert all("SSL" in each.connection_class.__name__ for each in (pool, *sentinels))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis+sentinel://a,b", "name the Sentinels and the primary"),
        ("redis+sentinel:///main", "name the Sentinels and the primary"),
        ("redis+sentinel://:hunter/2@a/main", "write each Sentinel as host or host:port"),
    ],
)
def test_a_bad_sentinel_url_is_refused_and_not_shown(url, cause):
    with pytest.raises(BadInputError, match=cause) as refusal:
        pool_of(url)
    assert "hunter" not in str(refusal.value)
