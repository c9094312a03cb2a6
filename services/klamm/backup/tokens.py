"""The named tokens of a backup. The keyring holds only their hashes, and so does the backup."""

from pathlib import Path

from klamm.auth.keyring import Token, editing, read_keyring
from klamm.errors import BadInputError
from klamm_schemas.forms import describe


def read_tokens(keyring: Path) -> list[str]:
    return [token.model_dump_json(exclude_defaults=True) for token in read_keyring(keyring)]


def check_tokens(entries: list[str], keyring: Path) -> None:
    """Refuses what `add_tokens` would."""
    _missing(entries, read_keyring(keyring), keyring)
    if entries and not keyring.parent.is_dir():
        raise BadInputError(f"cannot write {keyring}: there is no folder {keyring.parent}")


def add_tokens(entries: list[str], keyring: Path) -> None:
    """The keyring keeps those that it has. It may be the old cluster's own, and read-only."""
    if _missing(entries, read_keyring(keyring), keyring):
        with editing(keyring) as tokens:
            tokens += _missing(entries, tokens, keyring)


def _missing(entries: list[str], present: list[Token], keyring: Path) -> list[Token]:
    try:
        wanted = [Token.model_validate_json(entry) for entry in entries]
    except ValueError as error:
        raise BadInputError(f"a token of the backup cannot be read: {describe(error)}") from None
    missing = [token for token in wanted if token not in present]
    for token in missing:
        for other in present:
            if token.name == other.name or token.sha256 == other.sha256:
                raise BadInputError(
                    f"the token {other.name} in {keyring} differs from the backup's {token.name}; "
                    "delete it, or restore with --no-tokens"
                )
    return missing
