"""The shell that runs Buildkite's agent, so that the agent behaves as a job is expected to."""

from klamm.executor.drivers.common.shell import PATIENT_SHELL

# The agent takes SIGTERM as leave to finish its build, and SIGKILL would then end it unreported.
# SIGQUIT makes it cancel the build, and tell Buildkite. SIGTERM still goes first, since whatever
# leads up to the agent starts with SIGQUIT ignored.
_CANCEL_ON_SIGTERM = """\
trap 'trap "" QUIT TERM; kill -TERM 0; kill -QUIT 0; wait $!; exit $?' TERM
"$@" &
wait $!"""

# The agent keeps its sockets below HOME, which is a scratch folder whose path leaves no room for
# theirs: a socket's may have only 108 bytes.
_SHORT_SOCKETS_PATH = """\
if [ -z "$BUILDKITE_SOCKETS_PATH" ]; then
  BUILDKITE_SOCKETS_PATH=`mktemp -d /tmp/klamm-XXXXXX` || exit
  export BUILDKITE_SOCKETS_PATH
  trap 'rm -rf "$BUILDKITE_SOCKETS_PATH"' EXIT
fi
"""


def agent_command(command: str | list[str], *, is_process: bool) -> list[str]:
    script = (_SHORT_SOCKETS_PATH if is_process else "") + _CANCEL_ON_SIGTERM
    words = ["sh", "-c", PATIENT_SHELL + command] if isinstance(command, str) else command
    return ["sh", "-c", script, "sh", *words]
