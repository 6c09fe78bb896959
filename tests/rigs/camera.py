"""A loopback server that streams audio over HTTP or RTSP, as a network camera does."""

import base64
import itertools
import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import suppress

import numpy as np
from support import with_latin_1_title

RATE = 32_000
_PACKET_SAMPLES = 640
_ENDLESS_WAV = with_latin_1_title(struct.pack(
    "<4sI8sIHHIIHH4sI", b"RIFF", 2**32 - 1, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data",
    2**32 - 1,
))  # fmt: skip
_SESSION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n"
    f"m=audio 0 RTP/AVP 96\r\na=rtpmap:96 L16/{RATE}/1\r\na=control:audio\r\n"
)
_VIDEO = "m=video 0 RTP/AVP 97\r\na=rtpmap:97 H264/90000\r\na=control:video\r\n"
_VIDEO_SLICE = b"\x41" + bytes(range(1, 251)) * 4  # it decodes to nothing, as before a key frame


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Camera(socketserver.ThreadingTCPServer):
    """Loops `samples` for each client that knows `login`, after sending `burst_s` at once.

    With `video`, RTSP sends nothing unless that track is set up too. With `udp`, it refuses TCP.
    The packets whose numbers are in `dropped` are never sent. RTP timestamps run `clock` times
    as fast as they should.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(
        self,
        samples,
        login,
        port=0,
        burst_s=0.0,
        tls=None,
        video=False,
        udp=False,
        dropped=(),
        clock=1,
    ):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port, self.burst_s = self.server_address[1], burst_s
        self.samples = np.rint(samples.clip(-1, 1) * 32767)
        self.authorization = "Basic " + base64.b64encode(login.encode()).decode()
        self.video, self.udp, self.dropped = video, udp, dropped
        self.stalled = self.closed = False
        self.clock, self.requests = clock, 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closed = True
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self._tracks = {}  # the interleaved channel or the UDP port of each that is set up
        with suppress(OSError):
            while request := self.rfile.readline().split():
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                self.server.requests += 1
                self._answer(*request, dict(x.split(": ", 1) for x in lines))
                if self.server.closed:
                    break

    def _answer(self, method, target, protocol, headers):
        def reply(status, *fields, body=""):
            head = [f"{protocol.decode()} {status}", f"CSeq: {headers.get('CSeq', 0)}", *fields]
            self.wfile.write(("\r\n".join(head) + "\r\n\r\n" + body).encode())

        if headers.get("Authorization") != self.server.authorization:
            reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="x"', "Content-Length: 0")
        elif method == b"GET":
            reply("200 OK", "Content-Type: audio/wav", "Connection: close")
            self.wfile.write(_ENDLESS_WAV)
            for _, samples in self._packets():
                self.wfile.write(samples.astype("<i2").tobytes())
        elif method == b"DESCRIBE":
            session = _SESSION + _VIDEO * self.server.video
            reply("200 OK", f"Content-Length: {len(session)}", body=session)
        elif method == b"SETUP":
            transport = headers["Transport"]
            if ("TCP" in transport) == self.server.udp:
                return reply("461 Unsupported Transport")
            place = re.search(r"(?:interleaved|client_port)=(\d+)", transport)[1]
            self._tracks[target.rpartition(b"/")[2]] = int(place)
            reply("200 OK", "Session: 1", f"Transport: {transport}")
        else:
            reply("200 OK", "Session: 1")
            if method == b"PLAY" and len(self._tracks) == 1 + self.server.video:
                self._play()

    def _play(self):
        with socket.socket(type=socket.SOCK_DGRAM) as udp:

            def send(track, kind, number, timestamp, payload):
                rtp = struct.pack(">BBHII", 0x80, kind, number % 2**16, timestamp, kind) + payload
                if self.server.udp:
                    udp.sendto(rtp, ("127.0.0.1", self._tracks[track]))
                else:
                    self.wfile.write(struct.pack(">cBH", b"$", self._tracks[track], len(rtp)) + rtp)

            for number, samples in self._packets():
                timestamp = number * len(samples) * self.server.clock
                send(b"audio", 96, number, timestamp, samples.astype(">i2").tobytes())
                if self.server.video:
                    send(b"video", 97, number, number * 1800, _VIDEO_SLICE)

    def _packets(self):
        started = time.monotonic() - self.server.burst_s
        for number in itertools.count():
            first = number * _PACKET_SAMPLES
            time.sleep(max(0, started + first / RATE - time.monotonic()))
            if self.server.closed:
                return
            if not self.server.stalled and number not in self.server.dropped:
                places = range(first, first + _PACKET_SAMPLES)
                yield number, self.server.samples.take(places, mode="wrap")
