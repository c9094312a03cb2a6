import pytest

from klamm.errors import BadInputError
from klamm.executor.drivers.common.output import HEAD_BYTES, TAIL_BYTES, Output
from klamm.executor.node import NodeSettings, detect_resources, gpu_names, local_node
from klamm_schemas.private.leases import NodeSpec


def test_the_limits_of_a_control_group_above_the_process_count(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slice/unit\n",
        "sys/fs/cgroup/slice/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/slice/unit/cpu.max": "max 100000\n",
        "sys/fs/cgroup/slice/unit/memory.max": f"{2**28}\n",
        "dev/nvidia0": "",
        "dev/nvidiactl": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = detect_resources(tmp_path)
    assert (found["cpu"], found["memory"], found["gpu"]) == (500, 2**28 * 1000, 1000)


def test_overrides_replace_what_is_detected_and_keep_the_rest(monkeypatch):
    monkeypatch.setenv("KLAMM_NODE_RESOURCES", "cpu=64, licence=2")
    resources = dict(local_node(NodeSettings.load()).resources_milli)
    assert (resources["cpu"], resources["licence"], "memory" in resources) == (64_000, 2000, True)


def test_a_bad_override_is_named(monkeypatch):
    monkeypatch.setenv("KLAMM_NODE_RESOURCES", "cpu=lots")
    with pytest.raises(BadInputError, match="KLAMM_NODE_RESOURCES: 'lots' is not a quantity"):
        NodeSettings.load()


def collect(*pieces):
    texts = []
    output = Output(lambda seq, stream, text, runs: texts.append(text), capped=True)
    for piece in pieces:
        output.add("stdout", piece)
    output.close()
    return "".join(texts)


def test_capped_output_keeps_the_start_and_the_end():
    text = collect(b"a" * HEAD_BYTES, *[b"b" * 1000] * 5000, b"c" * TAIL_BYTES)
    assert text == "a" * HEAD_BYTES + "\n[klamm: 5000000 bytes omitted]\n" + "c" * TAIL_BYTES


def test_a_character_split_between_two_reads_stays_whole():
    assert collect(b"caf\xc3", b"\xa9 \xff") == "café \ufffd"


@pytest.mark.parametrize(
    ("visible", "names"),
    [(None, ["GPU-a", "GPU-b"]), ("2,0", ["GPU-c", "GPU-a"]), ("MIG-x,MIG-y", ["MIG-x", "MIG-y"])],
)
def test_gpus_are_named_by_their_uuids(tmp_path, monkeypatch, visible, names):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0, GPU-a\\n1, GPU-b\\n2, GPU-c\\n'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_names(NodeSpec("n", (("gpu", 2000),))) == names
