"""Which values of a job's `matrix` an index gets."""

from collections.abc import Mapping


def combination(matrix: Mapping[str, list[str]], index: int) -> dict[str, str]:
    """In the order of the matrix. The last variable changes fastest."""
    chosen = dict.fromkeys(matrix, "")
    for name, values in reversed(list(matrix.items())):
        index, position = divmod(index, len(values))
        chosen[name] = values[position]
    return chosen
