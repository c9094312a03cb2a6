"""Runs a program again in namespaces of its own.

There it has no network but loopback, may mount, and takes all its processes with it when it ends.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_UNSHARE = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
_SIOCSIFFLAGS = 0x8914
_SIOCSIFADDR = 0x8916
_IFF_UP = 1


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def add_loopback_address(address):
    assert has_only_loopback(), "this changes the network, so it must be isolated"
    request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(address))
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFADDR, request)


def isolate():
    """Returns only inside. Whatever needs the network must have been fetched before."""
    if os.getpid() == 1 and has_only_loopback():
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        socket.sethostname("localhost")
        return
    command = _UNSHARE if os.getuid() == 0 else [*_UNSHARE, "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        sys.exit("this needs util-linux's unshare, and root or the right to make user namespaces")
    sys.stdout.flush()
    os.execvp("unshare", [*command, sys.executable, *sys.orig_argv[1:]])
