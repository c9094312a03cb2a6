"""The value that a reader gets in place of one that was too large to unpack."""

from klamm_schemas.limits import MAX_BATCH_BYTES

UNREAD = (
    f"the record was not read, since its compressed batch unpacks to more than {MAX_BATCH_BYTES} "
    "bytes or is damaged"
).encode()
