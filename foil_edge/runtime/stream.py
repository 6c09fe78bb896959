"""The networks, a hop at a time."""

from collections.abc import Sequence

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.backends import Session, run_whole
from foil_edge.runtime.model import Model


class StepState:
    """The activations that one network carries from hop to hop."""

    def __init__(self, session: Session, before: Sequence[Floats] = ()) -> None:
        """It starts from, and resets to, the state that the hops `before` leave."""
        self._session, self._state = session, session.blank_inputs()[1:]
        for hop in before:
            self.step(hop)
        self._first = self._state

    def reset(self) -> None:
        self._state = self._first

    def step(self, hop: Floats) -> Floats:
        embedding, *self._state = self._session.run([hop[None, :, :, None], *self._state])
        return embedding.reshape(-1)


class WindowState:
    """The latest window, for a network that cannot stream."""

    def __init__(self, session: Session, first: Floats) -> None:
        self._session, self._first, self._window = session, first, first

    def reset(self) -> None:
        self._window = self._first

    def step(self, hop: Floats) -> Floats:
        self._window = np.concatenate((self._window[len(hop) :], hop))
        return run_whole(self._session, self._window)


class Stream:
    """A step equals the networks run on all the hops so far, pooled over the last window.

    A recording is taken to follow digital silence, like a clip that is padded. That state is worked
    out once, so that neither the first hop nor the one after a gap costs more than any other.
    """

    def __init__(self, model: Model) -> None:
        front_end, networks = model.front_end, model.manifest.networks
        self.hop_frames = front_end.frames_in(model.hop_s)
        frames = front_end.window_frames(model.window_s)
        before_window = max(network.receptive_field_frames for network in networks) // 2
        # Only this many hops before the newest have any effect on it.
        self.memory_hops = -(-(frames + before_window) // self.hop_frames) - 1
        silence = front_end.silence(frames)
        before = [silence[: self.hop_frames]] * self.memory_hops
        self.states = [
            StepState(session, before) if network.step else WindowState(session, silence)
            for network, session in zip(networks, model.step_sessions, strict=True)
        ]

    def reset(self) -> None:
        for state in self.states:
            state.reset()

    def step(self, hop: Floats) -> list[Floats]:
        """(hop frames, bands) -> each network's embedding."""
        return [state.step(hop) for state in self.states]
