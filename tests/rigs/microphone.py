"""A real-time ALSA microphone that real PortAudio opens, and whose faults can be switched on."""

import os
import subprocess
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import soxr
from support import need, need_program


class VirtualMic:
    """`usbmic`, for programs run with `env`. It plays `samples` from each opening, in a loop.

    `samples` are floats at `rate`: (samples,) or (samples, 2).
    """

    name = "usbmic"

    def __init__(self, folder, samples, rate=32_000, buffer_frames=1 << 18):
        need_program("gcc")
        need(Path("/usr/include/alsa/pcm_external.h").exists(), "the package libasound2-dev")
        need(find_library("portaudio"), "the package libportaudio2")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        frames = soxr.resample(samples, rate, 48_000)
        stereo = np.broadcast_to(frames.reshape(len(frames), -1), (len(frames), 2))
        raw = self.folder / "audio.raw"
        np.rint(stereo.clip(-1, 1) * 32767).astype("<i2").tofile(raw)
        script = Path(__file__).with_name("virtual-mic")
        subprocess.run([script, self.folder, raw, str(buffer_frames)], check=True)
        self.env = {**os.environ, "HOME": str(self.folder)}

    def serve_as(self, other, *names):
        """List this microphone under `names` for programs that run with `other.env`."""
        definition = (self.folder / ".asoundrc").read_text().splitlines()[-1]
        with (other.folder / ".asoundrc").open("a") as config:
            config.writelines(definition.replace("pcm.usbmic", f"pcm.!{n}") + "\n" for n in names)

    def _set(self, state):
        # Not truncated first: an empty file would read as "working".
        with (self.folder / "control").open("r+") as control:
            control.write(state)

    def restore(self):
        self._set("o")

    def unplug(self):
        self._set("g")

    def stall(self):
        self._set("s")

    def mute(self):
        self._set("z")
