import pytest

from klamm.runtime.kafka.pacing import Pacing


def pauses(count, commit_s, gap_s, size=10):
    pacing, now_s = Pacing(), 1000.0
    for _ in range(count):
        pause_s = pacing.pause_s(now_s, now_s + commit_s, size)
        now_s += commit_s + max(pause_s, gap_s)
        yield pause_s


def test_a_burst_and_a_light_load_are_not_held_up():
    assert not any(pauses(8, commit_s=0.01, gap_s=0))
    assert not any(pauses(1000, commit_s=0.005, gap_s=0.04))


def test_a_steady_load_of_small_transactions_is_spaced_out_within_a_bound():
    assert list(pauses(100, commit_s=0.01, gap_s=0))[-1] == pytest.approx(0.067, abs=0.002)
    assert max(pauses(100, commit_s=2, gap_s=0)) == pytest.approx(0.1)


def test_large_transactions_follow_each_other_at_once():
    assert not any(pauses(100, commit_s=0.2, gap_s=0, size=5000))


def test_no_pause_is_made_while_a_sender_waits_for_each_answer():
    pacing = Pacing()
    pacing.note_awaited(1000)
    assert pacing.pause_s(1000, 1000.2, 10) == 0
    assert pacing.pause_s(1000.4, 1000.6, 10) > 0
