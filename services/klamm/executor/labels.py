"""The labels that every node has: those that manifests most often select by."""

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def standard_labels(name: str, machine: str = "x86_64") -> dict[str, str]:
    return {
        "kubernetes.io/arch": _ARCHITECTURES.get(machine, machine),
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
    }
