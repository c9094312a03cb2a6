"""The shell that is a pod's first process if its command is a string.

The kubelet signals only that process. This one passes SIGTERM on to the command and all that it
has started, and exits as the command does.
"""

from klamm.executor.drivers.common.shell import PATIENT_SHELL

# Only a shell that waits for a command in the background runs a trap at once. But such a command
# ignores SIGINT and SIGQUIT, which `trap` undoes in bash, and GNU `env` elsewhere.
_FORWARD_SIGTERM = """\
trap 'trap "" TERM; kill -TERM 0; wait $! 2>/dev/null; exit $?' TERM
{
  trap - INT QUIT
  set -- sh -c "$1$2"
  env --default-signal true 2>/dev/null && exec env --default-signal=INT,QUIT "$@"
  exec "$@"
} &
wait $! 2>/dev/null"""


def forwarding_shell(command: str) -> list[str]:
    return ["sh", "-c", _FORWARD_SIGTERM, "sh", PATIENT_SHELL, command]
