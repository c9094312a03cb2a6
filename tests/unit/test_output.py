"""Small writes make few chunks, and none of their text is lost or left waiting."""

import asyncio

from klamm.executor.drivers.common.containers import ContainerLog
from klamm.executor.drivers.common.output import HEAD_BYTES, Output


class Recording:
    def __init__(self, *, capped=True):
        self.now, self.chunks = 0.0, []
        self.output = Output(self._note, capped=capped, clock=lambda: self.now)

    def _note(self, *chunk):
        self.chunks.append(chunk)

    @property
    def text(self):
        return "".join(text for _, _, text in self.chunks)

    def alternate(self, pairs, pause_s=0):
        for _ in range(pairs):
            self.output.add("stdout", b"o")
            self.output.add("stderr", b"e")
            self.now += pause_s


def test_alternating_bytes_make_few_chunks_in_their_order():
    log = Recording()
    log.alternate(65_000, pause_s=0.0001)
    log.output.close()
    assert log.text == "oe" * 65_000
    assert [seq for seq, _, _ in log.chunks] == list(range(len(log.chunks)))
    assert len(log.chunks) < 250


def test_so_do_those_in_the_tail():
    log = Recording()
    log.output.add("stdout", b"x" * HEAD_BYTES)
    log.alternate(20_000)
    log.output.close()
    assert log.text == "x" * HEAD_BYTES + "oe" * 20_000
    assert len(log.chunks) < 250


def test_held_text_is_sent_when_it_is_due():
    log = Recording()
    log.alternate(500)
    log.now += log.output.send_held()
    assert len(log.text) < 1000
    assert (log.output.send_held(), log.text, log.now) == (None, "oe" * 500, 0.2)


def test_output_that_is_shown_at_once_keeps_its_streams_apart():
    log = Recording(capped=False)
    log.alternate(500)
    assert [chunk[1:] for chunk in log.chunks] == [("stdout", "o"), ("stderr", "e")] * 500


def test_a_container_that_falls_silent_has_its_last_words_sent():
    async def story():
        chunks, text = asyncio.Queue(), ""
        log = ContainerLog(Output(lambda _, __, text: chunks.put_nowait(text), capped=True))
        for _ in range(1000):
            log.add("stdout", b"x")
        while len(text) < 1000:
            text += await asyncio.wait_for(chunks.get(), 30)
        return text

    assert asyncio.run(story()) == "x" * 1000
