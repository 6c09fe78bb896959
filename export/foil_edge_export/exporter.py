"""`export`: calibrate, quantize, write, verify, and only then publish."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge.runtime.head import GATE_KINDS, concatenate
from foil_edge.runtime.manifest import (
    MODEL_FORMAT,
    FrontEndSpec,
    GraphEntry,
    GraphFormat,
    Manifest,
    NetworkEntry,
)
from foil_edge.runtime.timing import COLUMN_FRAMES, check_hop, frames_in
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.run import FloatScorer, Run
from foil_edge_calibration.inputs import Inputs
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import Graph
from foil_edge_export.lowering import Lowering, lower_classifier
from foil_edge_export.onnx_writer import write_onnx
from foil_edge_export.quantization import Quantization, quantize
from foil_edge_export.reference import run_float
from foil_edge_export.tflite_writer import write_tflite
from foil_edge_export.verification import Verifier

WRITERS: dict[GraphFormat, Callable[[Graph, Quantization], bytes]] = {
    "tflite": write_tflite,
    "onnx": write_onnx,
}
# Clipping in the classifier changes the answer outright, and it has precision to spare.
CLASSIFIER_HEADROOM = 1.5


def _write(
    writer: Writer,
    stem: str,
    graph: Graph,
    quantization: Quantization,
    formats: Sequence[GraphFormat],
) -> GraphEntry:
    files = {form: writer.add(stem, form, WRITERS[form](graph, quantization)) for form in formats}
    return GraphEntry(files, graph.macs, graph.weight_bytes)


def calibrate(graph: Graph, windows: Sequence[Floats], title: str) -> tuple[Quantization, Floats]:
    """The quantization, and the float output for each window."""
    ranges = Ranges()
    outputs = [
        run_float(graph, [torch.from_numpy(x)], ranges)[0].flatten()
        for x in progress(windows, title)
    ]
    return quantize(graph, ranges), torch.stack(outputs).numpy()


def _quantized_classifier(run: Run, embeddings: list[Floats]) -> tuple[Graph, Quantization]:
    matrix, ranges = run.classifier(), Ranges()
    stored = [
        run.widened(system.rows, system.networks)
        for system in run.systems.values()
        if len(system.rows)
    ]
    seen = [torch.from_numpy(concatenate(embeddings)), *stored]
    # The gate's logits can dwarf the classes', above all an imported layer's, and would leave them
    # a handful of levels. So each kind is scaled to fill the range that they share.
    peaks = torch.stack([(rows @ matrix.T).abs().amax(0) for rows in seen]).amax(0)
    kinds = peaks.tensor_split([-2 * GATE_KINDS])
    gains = torch.cat([kind.max().clamp_min(1e-6).expand(len(kind)) for kind in kinds])
    matrix = matrix / gains[:, None]
    for rows in seen:
        ranges.observe("input", (CLASSIFIER_HEADROOM * rows).clamp(-1, 1))
        ranges.observe("logits", CLASSIFIER_HEADROOM * rows @ matrix.T)
    graph = lower_classifier(matrix, gains)
    return graph, quantize(graph, ranges)


def export(
    run: Run,
    folder: Path,
    gather: Callable[[Run], Inputs],
    formats: Sequence[GraphFormat],
    hop_s: float,
) -> Manifest:
    check_hop(hop_s, run.window_s)
    frames = run.settings.window_frames
    with writing(MODEL_FORMAT, folder) as writer:
        inputs = gather(run)
        verifier = Verifier(FloatScorer(run), inputs.check, folder)
        networks, embeddings = [], []
        for name, member in run.members.items():
            lowering = Lowering(member.network)
            graph = lowering.whole(frames)
            quantization, seen = calibrate(graph, inputs.calibration, f"{name}: calibrating")
            window, step = _write(writer, f"{name}-window", graph, quantization, formats), None
            agreement = verifier.check_network(name, member.expert, window)
            if lowering.streams:
                graph = lowering.step(frames_in(hop_s), frames // COLUMN_FRAMES)
                step = _write(writer, f"{name}-step", graph, quantization, formats)
            networks.append(NetworkEntry(name, member.expert, window, step, agreement))
            embeddings.append(seen)
        classifier = _write(writer, "classifier", *_quantized_classifier(run, embeddings), formats)
        manifest = Manifest(
            version=MODEL_FORMAT.version,
            head=run.head,
            front_end=FrontEndSpec(),
            window_s=run.window_s,
            hop_s=hop_s,
            networks=networks,
            classifier=classifier,
            run_fingerprint=run.fingerprint(),
            calibration=inputs.source,
            same_class_percent=verifier.same_class_percent(classifier),
        )
        writer.publish(manifest)
    return manifest
