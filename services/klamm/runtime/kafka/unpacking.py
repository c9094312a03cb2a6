"""Learns how large a compressed batch of records is, in bounded time and memory.

The broker limits a batch only as it is stored, and a megabyte of it can unpack to many gigabytes.
"""

import mmap

import cramjam
from aiokafka.codec import snappy_decode
from aiokafka.record.default_records import DefaultRecordBase as Format

from klamm_schemas.limits import MAX_BATCH_BYTES

_CODECS = {
    Format.CODEC_GZIP: cramjam.gzip,
    Format.CODEC_LZ4: cramjam.lz4,
    Format.CODEC_ZSTD: cramjam.zstd,
}


def unpacked_size(codec: int, batch: memoryview) -> int | None:
    """None if it is past the limit, or cannot be unpacked."""
    packed = bytes(batch[Format.HEADER_STRUCT.size :])
    try:
        if codec == Format.CODEC_SNAPPY:
            # Kafka frames it in a way of its own, and it can grow only about twentyfold.
            size = len(snappy_decode(packed))
            return size if size <= MAX_BATCH_BYTES else None
        # Only the pages that are written to take memory.
        with mmap.mmap(-1, MAX_BATCH_BYTES, mmap.MAP_PRIVATE) as room:
            return int(_CODECS[codec].decompress_into(packed, room))
    except cramjam.DecompressionError:
        return None
