"""A service that has Klamm render its reports. It speaks only Kafka."""

import json

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


def job_for(customer: str, day: str) -> dict[str, object]:
    return {
        # The same report always has the same id, so asking twice renders it once.
        "id": f"report-{customer}-{day}",
        "image": "registry.example.com/reports:1",
        "args": [customer, day],
        "labels": {"app": "reports", "customer": customer},
        "backoff_limit": 1,
        "reschedule": {"delay": "100ms"},
    }


async def render(kafka: str, customers: list[str], day: str) -> dict[str, str]:
    """Asks for each customer's report, and returns how each has ended."""
    # Klamm writes in transactions, and an aborted one must stay unseen.
    events = AIOKafkaConsumer(
        "klamm.events",
        bootstrap_servers=kafka,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    async with events, AIOKafkaProducer(bootstrap_servers=kafka, acks="all") as commands:
        waiting = set()
        for customer in customers:
            job = job_for(customer, day)
            command = json.dumps({"type": "submit", "job": job})
            await commands.send_and_wait(
                "klamm.commands", command.encode(), str(job["id"]).encode()
            )
            waiting.add(job["id"])
        states = {}
        while waiting:
            event = json.loads((await events.getone()).value)
            if event["type"] in ("finished", "rejected") and event["job_id"] in waiting:
                waiting.remove(event["job_id"])
                states[event["labels"]["customer"]] = event.get("state", "rejected")
        return states
