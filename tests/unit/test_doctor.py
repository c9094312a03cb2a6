import pytest

from klamm.doctor.replicas import check_replicas


def topic(name, *replicas):
    return {"topic": name, "partitions": [{"replicas": [*range(count)]} for count in replicas]}


@pytest.mark.parametrize(
    ("replicas", "brokers", "configured", "message"),
    [
        ((1, 1), 3, None, "every topic: 1 replica, but 3 brokers call for 3"),
        ((3, 2), 5, None, "b: 2 replicas, but 5 brokers call for 3"),
        ((1, 2), 1, 2, "a: 1 replica, but KLAMM_REPLICAS calls for 2"),
        ((1, 1), 1, None, None),
        ((1, 1), 3, 1, None),
        ((3, 3), 9, None, None),
    ],
)
def test_topics_with_too_few_replicas_are_named(replicas, brokers, configured, message):
    topics = [topic(name, 3, count) for name, count in zip("ab", replicas, strict=True)]
    found = [(f.level, f.message) for f in check_replicas(topics, brokers, configured)]
    assert found == ([("warning", message)] if message else [])
