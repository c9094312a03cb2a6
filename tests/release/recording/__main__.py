"""Has the release record itself: `python -m tests.release.recording`."""

from tests.release.installation import RECORDING, ROOT, install_release

release = install_release()
released = ROOT / "tests" / "release" / "released"
release.python("-m", "tests.release.recording.schemas", release.source, released)
release.python("-m", "tests.release.names", release.source, released / "names")
if RECORDING.exists():
    print(f"{RECORDING} is kept as it is")
else:
    release.python("-m", "tests.release.recording.state", RECORDING)
