import asyncio

from klamm.runtime.kafka.retrying import keep_trying
from klamm.service.tasks import end_tasks


def test_a_task_ends_although_a_library_turns_its_cancellation_into_an_error():
    async def main():
        began, errors = asyncio.Event(), [OSError("connection closed")]

        async def serve():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                if errors:
                    raise errors.pop()

        task = asyncio.create_task(keep_trying("serve", serve))
        await began.wait()
        await asyncio.wait_for(end_tasks([task], timeout_s=0.01), 30)
        return task.cancelled(), errors

    assert asyncio.run(main()) == (True, [])
