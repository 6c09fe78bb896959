"""The classifier's matrices as one small integer graph."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import CHANNEL, Graph, Kernel, Value
from foil_edge_export.quantization import Quantization, quantize

HEADROOM = 1.5  # clipping here changes the answer outright, and there is precision to spare
MAX_DITHER = 8
DITHER_BYTES = 1 << 19


def _logits(graph: Graph, x: Value, name: str, matrix: Tensor) -> Value:
    """A logit rounded to 8 bits can move a probability by several points. So the rows of a small
    matrix are repeated, the copies round at even offsets, and their mean has up to 3 more bits.
    """
    copies = int(np.clip(DITHER_BYTES // matrix.numel(), 1, MAX_DITHER))
    weight = matrix.numpy().repeat(copies, axis=0)[:, None, None]
    kernel = Kernel(name, weight, np.zeros(len(weight), np.float32), dither=copies)
    x = graph.apply("dequantize", graph.conv(graph.quantize(x, f"{name}_input"), kernel))
    if copies == 1:
        return x
    return graph.reshape(graph.reduce("mean", graph.reshape(x, 1, len(matrix)), CHANNEL), 1, 1)


def quantized_classifier(parts: Sequence[Tensor], embeddings: Tensor) -> tuple[Graph, Quantization]:
    """The logits of each (outputs, size) part, end to end. `embeddings` is (examples, size).

    Each part has its own ranges, as one's logits can dwarf another's and leave it few levels.
    """
    graph, ranges, logits = Graph(), Ranges(), []
    x = graph.input("embeddings", (1, 1, 1, embeddings.shape[1]))
    for index, part in enumerate(part.detach().cpu().float() for part in parts if len(part)):
        used = part.any(0).nonzero().flatten().tolist() or [0]
        start, stop, name = used[0], used[-1] + 1, f"logits_{index}"
        matrix, seen = part[:, start:stop], HEADROOM * embeddings[:, start:stop].cpu().float()
        ranges.observe(f"{name}_input", seen)
        ranges.observe(name, seen @ matrix.T)
        logits.append(_logits(graph, graph.slice(x, CHANNEL, start, stop), name, matrix))
    graph.outputs.append(graph.concat(logits, CHANNEL))
    return graph, quantize(graph, ranges)
