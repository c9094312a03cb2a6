"""Small writes make few chunks, and none of their text is lost or left waiting."""

import asyncio

from klamm.executor.drivers.common.containers import ContainerLog
from klamm.executor.drivers.common.output import CAP_NOTICE, HEAD_BYTES, TAIL_BYTES, Output


class Recording:
    def __init__(self, *, capped=True):
        self.now, self.chunks = 0.0, []
        self.output = Output(self._note, capped=capped, clock=lambda: self.now)

    def _note(self, *chunk):
        self.chunks.append(chunk)

    @property
    def text(self):
        return "".join(text for _, _, text, _ in self.chunks)

    def of(self, wanted):
        found = []
        for _, stream, text, runs in self.chunks:
            for length in runs or [len(text)]:
                found.append(text[:length] if stream == wanted else "")
                stream, text = "stdout" if stream == "stderr" else "stderr", text[length:]
        return "".join(found)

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
    assert (log.of("stdout"), log.of("stderr")) == ("o" * 65_000, "e" * 65_000)
    assert [seq for seq, *_ in log.chunks] == list(range(len(log.chunks)))
    assert len(log.chunks) < 250


def test_so_do_those_in_the_tail():
    log = Recording()
    log.output.add("stdout", b"x" * HEAD_BYTES)
    log.alternate(20_000)
    log.output.close()
    assert log.text == "x" * HEAD_BYTES + "oe" * 20_000
    assert log.of("stderr") == "e" * 20_000
    assert len(log.chunks) < 250


def test_a_live_log_says_once_that_it_has_reached_its_cap():
    log, head = Recording(), "x" * (HEAD_BYTES - 1)
    log.output.add("stdout", f"{head}é".encode())
    log.now += log.output.send_held()
    assert (log.output.send_held(), log.text) == (None, head + CAP_NOTICE)
    log.output.add("stdout", b"y" * (TAIL_BYTES - 1))
    log.output.close()
    assert (log.of("stdout"), log.of("stderr")) == (f"{head}é" + "y" * (TAIL_BYTES - 1), CAP_NOTICE)


def test_held_text_is_sent_when_it_is_due():
    log = Recording()
    log.alternate(500)
    log.now += log.output.send_held()
    assert len(log.text) < 1000
    assert (log.output.send_held(), log.text, log.now) == (None, "oe" * 500, 0.2)


def test_output_that_is_shown_at_once_keeps_its_streams_apart():
    log = Recording(capped=False)
    log.alternate(500)
    assert [chunk[1:3] for chunk in log.chunks] == [("stdout", "o"), ("stderr", "e")] * 500


def test_a_container_that_falls_silent_has_its_last_words_sent():
    async def story():
        chunks, text = asyncio.Queue(), ""
        log = ContainerLog(Output(lambda *chunk: chunks.put_nowait(chunk[2]), capped=True))
        for _ in range(1000):
            log.add("stdout", b"x")
        while len(text) < 1000:
            text += await asyncio.wait_for(chunks.get(), 30)
        return text

    assert asyncio.run(story()) == "x" * 1000
