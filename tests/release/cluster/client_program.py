"""A user's program, written against the release. Either version's interpreter can run it."""

import asyncio
import sys

from klamm import AsyncClient, Client, NotFoundError, RejectedError
from klamm_schemas.job import Job


def use_the_client(client, name, queue):
    job = Job(id=name, queue=queue, command="echo $KLAMM_INDEX", completions=3, suspend=True)
    assert client.submit(job).type == "accepted"
    # With every default spelt out, it is still the same job.
    assert client.submit(job.model_dump(mode="json")).type == "duplicate"
    try:
        client.submit(job, command="false")
    except RejectedError as error:
        refusal = error.result
    else:
        raise AssertionError("another job with the same id was taken")
    assert refusal.spec_differs

    assert client.update(name, parallelism=2).type == "updated"
    assert client.explain(name).reason == "Suspended"
    resumed = client.resume(name)
    status = client.wait(resumed, timeout=120)
    assert (status.state, status.completed_indexes) == ("succeeded", "0-2")
    assert "".join(client.follow_logs(name, index=2)) == "2\n"
    assert [event.type for event in client.watch(name)].count("attempt_ended") == 3
    assert [found.id for found in client.jobs(search=name)] == [name]
    assert queue in [found["name"] for found in client.definitions()]
    assert "ready" in {node.state for node in client.nodes()}
    assert list(client.dead_letters()) == []


async def use_the_asynchronous_client(name):
    async with AsyncClient() as client:
        again = await client.rerun(name, new_id=f"{name}-again")
        assert (await client.wait(again, timeout=120)).succeeded == 3
        assert (await client.delete(again)).type == "deleted"
        try:
            await client.cancel(again.job_id)
        except NotFoundError:
            return
        raise AssertionError("a deleted job was found")


if __name__ == "__main__":
    name, queue = sys.argv[1:]
    with Client() as blocking:
        use_the_client(blocking, name, queue)
    asyncio.run(use_the_asynchronous_client(name))
