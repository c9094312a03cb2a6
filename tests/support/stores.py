"""Everything that a deployment has stored or logged, to be searched."""

import redis

from klamm.compression import decompress

PASSWORD = "correct-horse-battery"
"""The value of the secret `password`, which no store may hold."""

_READERS = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1),
    b"stream": ("XRANGE", "-", "+"),
}


def places_of(text, deployment):
    """Which of Kafka, Redis and the services' own logs and files hold the text."""
    outsider, prefix = deployment.outsider, deployment.prefix
    topics = [name for name in outsider.admin.list_topics(timeout=30).topics if prefix in name]
    with redis.from_url(deployment.servers.redis) as view:
        keys = [(key, _READERS.get(view.type(key))) for key in view.scan_iter()]
        in_redis = [view.execute_command(how[0], key, *how[1:]) for key, how in keys if how]
    contents = {
        "kafka": [outsider.read(name.removeprefix(prefix)) for name in topics],
        "redis": [_uncompressed(value) for value in in_redis],
        "files": [path.read_bytes() for path in deployment.folder.rglob("*") if path.is_file()],
    }
    return {place for place, found in contents.items() if text in repr(found)}


def _uncompressed(value):
    if isinstance(value, dict):
        return {name: decompress(field) for name, field in value.items()}
    return value
