"""Compresses the JSON of one job, which is too short to shrink without a dictionary."""

import threading

import zstandard

_DICTIONARY = (
    rb'"command":["sh","-c","python","args":["image":"working_dir":"env":{"timeout_ms":'
    rb'"limits_milli":[["cpu",1000],["memory",000]]}'
    rb'{"version":1,"job":"{\"id\":\"\",\"queue\":\"default\",\"labels\":{\"command\":[\"'
    rb"\"working_dir\":\"image\":\"env\":{\"resources\":{\"cpu\":\"1\",\"gpu\":\"memory\":\""
    rb'{"version":1,"labels":{},"completions":1,"depends_on":["needs":{"resources_milli":[["cpu",'
    rb'1000],["gpu",1000],["memory",000]]},"rules":{"ttl_ms":604800000,"backoff_limit_per_index":0'
    rb',"runtime_ms":},"launch":"{\"command\":[\"\"timeout_ms\":\"limits_milli\":[[\"cpu\",1000],'
    rb'"finished_at_ms":,"state":"running","state":"succeeded","reason":"CompletionsReached",'
    rb'"outcome":{"state":"succeeded","reason":"CompletionsReached","message":""},"succeeded":1,'
    rb'"last_started_at_ms":,"run_times_ms":[],"usage":{"cpu_seconds":,"max_memory_bytes":'
    rb'"reason":"WaitingForQuota","message":"waits for quota in queue ,"wait":{"user":'
    rb'{"version":1,"job_id":"","uid":"","queue":"default","priority":0,"parallelism":1000,'
    rb'"arrival":,"created_at_ms":,"seq":2,"reason":"WaitingForNode","message":"waits for room in '
    rb'pool default","next_index":1,"active_ms":0,"active_since_ms":,"epoch":1,"claim":{"queue":"'
    rb'default","root":"queue/default","priority":0,"most":1,"slots":1,"grants":1,"answered":true}'
    rb',"postings":1,"posting":{"pool":"default","number":1,"queue":"default","priority":0}}'
)
"""What the view stores can be read only with these very bytes, so they must never change."""


class _Contexts(threading.local):
    """They must not be shared, and a restore runs in a thread of its own."""

    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(level=1, dict_data=dictionary).compress
        self.compress_quickly = zstandard.ZstdCompressor(level=-1, dict_data=dictionary).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary).decompress


_contexts = _Contexts()


def compress(text: bytes) -> bytes:
    # The library's result keeps all the memory that the worst case would have needed.
    return memoryview(_contexts.compress(text)).tobytes()


def compress_quickly(text: bytes) -> bytes:
    """For text that is mostly in the dictionary, and so gains little from more effort."""
    return _contexts.compress_quickly(text)


def decompress(data: bytes) -> bytes:
    """Text that was not compressed is returned as it is."""
    return _contexts.decompress(data) if data.startswith(zstandard.FRAME_HEADER) else data
