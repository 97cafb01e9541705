import re
import socket
import struct
import subprocess
import threading
from dataclasses import replace
from itertools import islice
from pathlib import Path

import dpkt
import numpy as np
import pmutwin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pmutwin_recordings import open_recording
from pmutwin_recordings.c37118.configuration import (
    FLOAT_PHASORS,
    Configuration,
    Phasor,
    Station,
    decode_configuration,
    encode_configuration,
)
from pmutwin_recordings.c37118.data import Decoder, Measurements, decode_data, encode_data
from pmutwin_recordings.c37118.frames import Command, Frame, Kind, Splitter

from tests.services import free_port, require, shared, until

KINDS = [Kind.CONFIGURATION_2, Kind.CONFIGURATION_3]
SECOND_NS = 1_700_000_000 * 10**9


def configured(form, kind=Kind.CONFIGURATION_2, rate=50):
    scale = 1.0 if form & FLOAT_PHASORS and kind is Kind.CONFIGURATION_2 else 8.0
    return Configuration(
        (Station("North", 7, form, (Phasor("VA", True, scale), Phasor("IA", False, scale)), 1, 1, 50),), rate
    )


def stream(configuration, kind, phasors, start_ns=SECOND_NS):
    time_ns = start_ns + np.arange(len(phasors)) * 10**9 // configuration.rate
    data = encode_data(Measurements(configuration, time_ns, np.array(phasors), np.full((len(phasors), 1), 50.125)), 7)
    body = bytes(2 * (kind is Kind.CONFIGURATION_3)) + encode_configuration(kind, configuration)
    return [frame.encode() for frame in (Frame(kind, 7, body), *data)]


def decoded(*pieces):
    splitter, decoder = Splitter(), Decoder()
    frames = [frame for piece in pieces for frame in splitter.feed(piece)] + splitter.finish()
    return list(decoder.feed(frames)), splitter


@given(st.integers(0, 15), st.sampled_from(KINDS), st.floats(1000, 2e5), st.floats(-3.14, 3.14), st.integers(1, 90))
def test_every_format_survives_the_round_trip_however_reads_split_it(form, kind, volts, angle_rad, size):
    configuration, phasors = configured(form, kind), [[volts * np.exp(1j * angle_rad), 800]] * 3
    data = b"".join(stream(configuration, kind, phasors))
    (got,), _ = decoded(*(data[k : k + size] for k in range(0, len(data), size)))
    assert got.configuration == configuration
    assert list(got.time_ns - SECOND_NS) == [0, 20_000_000, 40_000_000]
    np.testing.assert_allclose(got.phasors, phasors, atol=8, rtol=1e-4)
    assert (got.frequency_hz == 50.125).all()


@given(st.sampled_from(KINDS), st.integers(0, 400), st.binary(min_size=1, max_size=8), st.booleans())
def test_the_decoder_survives_damage_even_behind_a_good_checksum(kind, place, noise, resealed):
    first, *data = stream(configured(15), kind, [[1, 1]] * 3)
    damaged = first[:place] + noise + first[place + len(noise) :]
    batches, _ = decoded(Frame(kind, 7, damaged[14:-2]).encode() if resealed else damaged, *data, first, *data)
    assert len(batches[-1].time_ns) == 3


def test_a_bad_checksum_is_counted_and_skipped():
    frames = stream(configured(15), KINDS[0], [[1, 1]] * 5)
    frames[2] = frames[2][:20] + b"\xaa" + frames[2][21:]
    (got,), splitter = decoded(*frames)
    assert (len(got.time_ns), splitter.damaged) == (4, 1)


def test_an_integer_magnitude_has_no_sign_and_flagged_data_is_masked():
    configuration = Configuration((Station("S", 1, 1, (Phasor("V", True, 9.15527),)),), 30)
    configuration = decode_configuration(KINDS[0], encode_configuration(KINDS[0], configuration))
    got = decode_data(
        configuration,
        [Frame(Kind.DATA, 1, struct.pack(">HHhhh", status, 40000, 5236, -20, 0)) for status in (0, 0x8000, 0x2000)],
    )
    assert (abs(got.phasors[0, 0]), np.angle(got.phasors[0, 0], deg=True), got.frequency_hz[0, 0]) == pytest.approx(
        (366_210.8, 30, 59.98), abs=0.01
    )
    assert np.isnan(got.phasors[1:]).all()


def test_a_fragmented_configuration_is_put_together():
    body, decoder = encode_configuration(KINDS[1], configured(15)), Decoder()
    list(decoder.feed([Frame(KINDS[1], 7, b"\0\1" + body[:40]), Frame(KINDS[1], 7, b"\xff\xff" + body[40:])]))
    assert decoder.configuration == configured(15)


def test_a_new_configuration_and_rate_in_mid_stream_raise_no_event():
    later = configured(1, KINDS[1], rate=25)
    later = replace(later, stations=(replace(later.stations[0], phasors=later.stations[0].phasors[::-1]),))
    frames = stream(configured(15), KINDS[0], [[2e5, 5]] * 100) + stream(
        later, KINDS[1], [[5, 2e5]] * 50, SECOND_NS + 2 * 10**9
    )
    Path("s.bin").write_bytes(b"".join(frames))
    found = pmutwin.inspect("s.bin")
    assert (found.frames, found.events) == (150, [])


@pytest.mark.parametrize(
    ("form", "kind"), [(0, KINDS[0]), (1, KINDS[0]), (14, KINDS[0]), (15, KINDS[0]), (1, KINDS[1])]
)
def test_our_frames_against_tshark(form, kind):
    require("tshark")
    with Path("s.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for payload in stream(configured(form, kind), kind, [[160_000 * np.exp(0.5j), 800]]):
            segment = dpkt.udp.UDP(sport=4713, dport=4713, ulen=8 + len(payload), data=payload)
            writer.writepkt(
                dpkt.ethernet.Ethernet(data=dpkt.ip.IP(src=b"\x7f\0\0\1", dst=b"\x7f\0\0\1", p=17, data=segment)), 0
            )
    text = subprocess.run(["tshark", "-n", "-r", "s.pcap", "-V"], capture_output=True, text=True, check=True).stdout
    volts, degrees = map(float, re.search(r'Phasor #1: "VA *", +([\d.]+)V\D+([\d.]+)', text).groups())
    assert (text.count("[Checksum Status: Good]"), "Malformed" in text, "50.125" in text) == (2, False, True)
    assert (volts, degrees) == pytest.approx((160_000, np.degrees(0.5)), rel=2e-4)
    assert pmutwin.inspect("s.pcap").channels[0].first_magnitude == pytest.approx(volts, rel=1e-6)


def test_the_standards_own_example():
    (got,), _ = decoded(
        *(bytes.fromhex(shared(f"recordings/annexD_{part}.hex").read_text()) for part in ("cfg2", "cmd", "data"))
    )
    assert (*abs(got.phasors[0, :2]), got.frequency_hz[0, 0]) == pytest.approx(
        (133_987.376, 134_003.289, 62.5), abs=0.01
    )
    assert got.time_ns[0] == 1_149_580_800_016_817_000


def test_the_udp_client_needs_no_header_frame():
    frames = stream(configured(15), KINDS[0], [[1.02, 1]] * 10)
    with socket.socket(type=socket.SOCK_DGRAM) as device:
        device.bind(("127.0.0.1", 0))

        def answer():
            for command, replies in ((Command.SEND_CONFIGURATION_2, frames[:1]), (Command.START, frames[1:])):
                request, client = device.recvfrom(100)
                for reply in replies if Splitter().feed(request)[0].body == command.to_bytes(2) else ():
                    device.sendto(reply, client)

        threading.Thread(target=answer, daemon=True).start()
        blocks = list(islice(open_recording(f"udp://127.0.0.1:{device.getsockname()[1]}?id=7").blocks(), 10))
    assert [block.time_ns[0] - SECOND_NS for block in blocks] == [k * 20_000_000 for k in range(10)]


def test_our_client_gets_verdicts_from_our_server_and_reconnects(start, stable, unstable):
    port = free_port()
    for result, name in ((stable, "stable.csv"), (unstable, "unstable.csv")):
        result.save(name)

    def serve(name, *more):
        server = start("replay", name, "--c37118", port, "--speed", 8, "--port", 0, *more)
        server.wait_for("Waiting for a C37.118 client")
        return server

    first = serve("stable.csv")
    client = start("replay", f"tcp://127.0.0.1:{port}", "--json", "--port", 0)
    # The first server's clock has run ahead, and frames that are stamped just behind it would count as late.
    assert first.wait() == serve("unstable.csv", "--clock-offset", 30).wait() == 0
    assert until(lambda: len(client.of("verdict")) == 2)
    assert [event["verdict"] for event in client.of("verdict")] == ["stable", "unstable"]
    assert client.stop() == 0
