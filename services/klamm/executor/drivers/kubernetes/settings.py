"""The settings of the Kubernetes driver. The client library reads `KUBECONFIG` by itself."""

from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from klamm.service.settings import Settings, as_list
from klamm_schemas.values import Duration


class PodSettings(Settings):
    """The Kubernetes driver."""

    pod_namespace: str = Field(default="klamm-jobs", pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    """The namespace of all the executor's pods."""
    pod_nodes: str = ""
    """A label selector for the nodes to offer. Default: all nodes."""
    pod_allow: Annotated[list[str], NoDecode, BeforeValidator(as_list)] = Field(
        default_factory=list
    )
    """More rules for what a pod may have, separated by commas."""
    pod_error_grace: Duration = timedelta(seconds=30)
    """How long a pod may wait with an error, such as a failed pull."""
    pod_start_timeout: Duration = timedelta(minutes=15)
    """How long a pod may be pending at all."""
