"""Where a layer finds the time steps before its newest ones: in the window, or in kept state."""

from foil_edge_export.graph import TIME, Graph, Padding, Value


class WholeWindow:
    """All the frames at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def context(self, x: Value, kernel: int, stride: int, padding: int) -> tuple[Value, Padding]:
        """The input of a square convolution or pooling, and the zeros around it."""
        return x, Padding(padding, padding, padding)

    def last(self, x: Value, steps: int) -> Value:
        """The newest time steps of `x`."""
        return self._graph.slice(x, TIME, x.shape[TIME] - steps, x.shape[TIME])


class Streaming(WholeWindow):
    """One hop of frames, giving what `WholeWindow` would give on the recording so far.

    A tensor holds a hop of *final* time steps, then the *provisional* ones: those that depend on
    the padding past the newest frame, and are computed again next time. Only final ones are kept.
    """

    def __init__(self, graph: Graph, hop_frames: int) -> None:
        super().__init__(graph)
        self._hop_steps = hop_frames

    def context(self, x: Value, kernel: int, stride: int, padding: int) -> tuple[Value, Padding]:
        provisional = x.shape[TIME] - self._hop_steps
        provisional_outputs = (provisional + kernel - padding - 1) // stride
        x = self.last(x, self._hop_steps + provisional_outputs * stride + padding)
        self._hop_steps //= stride
        return x, Padding(0, kernel - stride - padding, padding)

    def last(self, x: Value, steps: int) -> Value:
        graph, missing = self._graph, steps - x.shape[TIME]
        if missing <= 0:
            return super().last(x, steps)
        state = graph.input(f"state_{len(graph.outputs)}", (1, missing, *x.shape[2:]), x.range_name)
        joined = graph.concat([state, x], TIME)
        graph.outputs.append(graph.slice(joined, TIME, self._hop_steps, self._hop_steps + missing))
        return joined
