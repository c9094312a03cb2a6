"""Gives a pod the job's files.

They travel in the pod's own annotations, which a downward API volume shows as files. So they need
no further object, and the executor no further right.
"""

from pathlib import PurePosixPath

from klamm.executor.drivers.common.containers import FOLDER_FOR_FILES
from klamm.executor.drivers.kubernetes.api import Object
from klamm_schemas.private.spec import Launch

_FILES_VOLUME, _WORK_VOLUME = "klamm-files", "klamm-work"


def add_files(pod: Object, launch: Launch) -> None:
    spec, container = pod["spec"], pod["spec"]["containers"][0]
    # The image's own folder is not known here.
    directory = PurePosixPath(FOLDER_FOR_FILES, launch.working_dir or "")
    container["workingDir"] = str(directory)
    volumes: list[Object] = []
    mounts: list[Object] = []
    if not PurePosixPath(launch.working_dir or "").is_absolute():
        volumes.append({"name": _WORK_VOLUME, "emptyDir": {}})
        mounts.append({"name": _WORK_VOLUME, "mountPath": str(directory)})
    items = []
    for number, (name, text) in enumerate(launch.files.items()):
        key = f"klamm/file-{number}"
        pod["metadata"]["annotations"][key] = text
        source = {"fieldPath": f"metadata.annotations['{key}']"}
        mode = 0o755 if text.startswith("#!") else 0o644
        items.append({"path": str(number), "fieldRef": source, "mode": mode})
        # One by one, so that they hide nothing else in the folder.
        path = str(directory / name)
        mounts.append({"name": _FILES_VOLUME, "subPath": str(number), "mountPath": path})
    volumes.append({"name": _FILES_VOLUME, "downwardAPI": {"items": items}})
    spec["volumes"] = [*spec.get("volumes", ()), *volumes]
    container["volumeMounts"] = [*container.get("volumeMounts", ()), *mounts]
