"""The columns of Alibaba's GPU cluster trace of 2023, in terms of Klamm's own."""

TRACE_COLUMNS = (
    *("sn", "gpu", "model", "cpu_milli", "memory_mib", "name", "num_gpu", "gpu_milli", "gpu_spec"),
    *("qos", "pod_phase", "creation_time", "deletion_time", "scheduled_time", "queue"),
)


def from_trace(row: dict[str, str]) -> dict[str, str]:
    def number(column: str) -> int:
        try:
            return int(row.get(column, "").removesuffix(".0"))
        except ValueError:
            raise ValueError(f"{column}: must be a whole number") from None

    resources = {"cpu": f"{number('cpu_milli')}m", "memory": f"{number('memory_mib')}Mi"}
    if "sn" in row:
        labels = {"labels": f"model={row['model']}"} if "model" in row else {}
        return resources | labels | {"name": row["sn"], "gpu": str(number("gpu"))}
    if "|" in row.get("gpu_spec", ""):
        raise ValueError("gpu_spec: names several models, and a node selector takes one")
    began = number("scheduled_time" if "scheduled_time" in row else "creation_time")
    job = {
        "id": row.get("name", ""),
        "queue": row.get("queue", ""),
        "at": str(number("creation_time")),
        "duration": str(number("deletion_time") - began),
        "gpu": f"{number('num_gpu') * number('gpu_milli')}m",
        "node_selector": f"model={row['gpu_spec']}" if "gpu_spec" in row else "",
    }
    return resources | {column: text for column, text in job.items() if text}
