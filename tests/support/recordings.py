"""Small videos whose frames show their own numbers, and ways to damage them."""

from fractions import Fraction

import av
import numpy as np

RATE, GROUP, BITS = 25, 12, 8


def numbered(number, size=(48, 64)):
    """The top rows hold the number, a bit to each eighth of the width; the rest is noise that drifts."""
    image = np.roll(np.random.default_rng(0).integers(256, size=(*size, 1), dtype=np.uint8), number, 1).repeat(3, 2)
    image[:16] = 255 * (number >> np.arange(BITS) & 1).repeat(size[1] // BITS)[:, None]
    return image


def number_in(image):
    return sum(int(cell.mean() > 127) << bit for bit, cell in enumerate(np.array_split(image[2:12], BITS, axis=1)))


def record(path, ticks=range(60), codec="libx264", size=(48, 64), first=0, prepare=None, rate=RATE, **container):
    """Frame n shows `first + n`, at ticks[n] / rate seconds. `prepare(file, stream)` runs before any is written."""
    with av.open(str(path), "w", **container) as file:
        stream = file.add_stream(codec, rate)
        context = stream.codec_context
        context.height, context.width = size
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        context.gop_size, context.thread_count = GROUP, 1
        if codec == "libx264":
            context.options = {"preset": "superfast", "x264-params": "bframes=2:b-adapt=0:scenecut=0"}
        if prepare:
            prepare(file, stream)
        for number, tick in enumerate(ticks, first):
            frame = av.VideoFrame.from_ndarray(numbered(number, size))
            frame.pts, frame.time_base = tick, Fraction(1, rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def add_silence(file, seconds):
    sound = file.add_stream("pcm_s16le", 8000, layout="mono")
    for second in range(seconds):
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
        frame.sample_rate, frame.pts = 8000, 8000 * second
        file.mux(sound.encode(frame))


def packet_places(path):
    """(position, size) of each video packet."""
    with av.open(str(path)) as file:
        return [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]


def overwrite(path, start, end, byte=b"\0"):
    data = path.read_bytes()
    path.write_bytes(data[:start] + byte * (end - start) + data[end:])
    return path
