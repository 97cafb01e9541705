from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pmutwin_core.errors import MalformedMessage
from pmutwin_core.frames import FrameBlock, decode_frames, encode_frames
from pmutwin_core.messages import Drift, decode_event, encode_event


@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 2**32))
def test_frames_survive_the_wire(frames, buses, seed):
    random = np.random.default_rng(seed)
    values = np.where(random.random((frames, buses)) < 0.2, np.nan, random.random((2, frames, buses))).astype(
        np.float32
    )
    block = FrameBlock(tuple(range(buses)), random.integers(2**62, size=frames), *values)
    back = decode_frames(encode_frames(block))
    assert (back.buses, list(back.time_ns)) == (block.buses, list(block.time_ns))
    np.testing.assert_array_equal([back.vm_pu, back.va_rad], values)


@given(st.integers(0, 700), st.binary(max_size=4))
def test_damaged_bytes_are_malformed_or_whole(stable, place, noise):
    payload = encode_frames(stable.frames[:2])
    with suppress(MalformedMessage):
        block = decode_frames(payload[:place] + noise + payload[place + 1 :])
        assert block.vm_pu.shape == (len(block.time_ns), len(block.buses))


def test_events_carry_their_version():
    drift = Drift(id="a", model="m", source="s", reason="r", windows=b"\0\xff")
    assert decode_event(encode_event(drift)) == drift
    with pytest.raises(MalformedMessage, match="version is 2"):
        decode_event(encode_event(drift).replace(b'"version":1', b'"version":2'))


def test_three_phases_are_drawn_a_third_of_a_turn_apart_through_an_unbalanced_sag():
    vm_pu, va_rad = np.array([[1, 1, 1], [1, 0.9, 0.91]]), np.radians([[10, -110, 130], [12, -108, 132]])
    assert np.allclose(FrameBlock((1, 2, 3), np.arange(2), vm_pu, va_rad).shown_deg, [0, -120, 120])
