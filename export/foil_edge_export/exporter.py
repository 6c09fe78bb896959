"""`export`: calibrate, quantize, write, verify, and only then publish."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from foil_edge.console import progress
from foil_edge.runtime.backends import FORMAT_OF_BACKEND
from foil_edge.runtime.head import Part
from foil_edge.runtime.manifest import (
    MODEL_FORMAT,
    GraphFormat,
    Manifest,
    StoredGraph,
    StoredKit,
    StoredNetwork,
)
from foil_edge.runtime.model import Model
from foil_edge.runtime.timing import check_hop
from foil_edge.storage.writing import Writer, writing
from foil_edge.teaching.carrying import carried_over, check_carried
from foil_edge.teaching.kit import Kit
from foil_edge.training.head.embeddings import embed
from foil_edge.training.head.examples import Examples
from foil_edge.training.head.linear import Linear
from foil_edge.training.negatives import stored_sounds
from foil_edge.training.run import Run
from foil_edge_calibration.inputs import Inputs
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.classifier import quantized_classifier
from foil_edge_export.frozen_base import tuned
from foil_edge_export.graph import Graph
from foil_edge_export.lowering import Lowering
from foil_edge_export.onnx_writer import write_onnx
from foil_edge_export.quantization import Quantization, quantize
from foil_edge_export.reference import run_float
from foil_edge_export.tflite_writer import write_tflite
from foil_edge_export.tuning import needs_tuning
from foil_edge_export.verification import Verifier

WRITERS: dict[GraphFormat, Callable[[Graph, Quantization], bytes]] = {
    "tflite": write_tflite,
    "onnx": write_onnx,
}


def _quantization(run: Run, name: str, lowering: Lowering, inputs: Inputs) -> Quantization:
    expert, frames, windows = run.networks[name], run.window_frames, inputs.calibration
    if expert.quantization and inputs.source == "replay":
        return Quantization.from_arrays(expert.quantization)
    if needs_tuning(expert.network):
        return tuned(run, name, windows)
    graph, ranges = lowering.whole(frames), Ranges()
    for window in progress(windows, f"{name}: calibrating"):
        run_float(graph, [torch.from_numpy(window)], ranges)
    # A step sees further back than a short window does, where its activations can be larger.
    if lowering.streams and (count := -(-expert.network.receptive_field_frames // frames)) > 1:
        longer = lowering.whole((count + 1) * frames, frames)
        for at, window in enumerate(windows):
            before = windows[at - 1] if at % 2 else run.front_end.silence(frames)
            heard = np.concatenate([before, *[window] * count])
            run_float(longer, [torch.from_numpy(heard)], ranges)
    return quantize(graph, ranges)


def _kit(run: Run, writer: Writer) -> StoredKit | None:
    """None for a run with no detectors or negatives, such as one of format 1."""
    head = run.head
    part: Part = "classes" if head.multi_label else "detectors"
    if not run.negatives or part not in head.parts:
        return None

    def widened(examples: Examples) -> Examples:
        own = torch.from_numpy(examples.embeddings).float()
        return replace(examples, embeddings=run.widened(own, run.detector_networks).half().numpy())

    def layer(part: Part) -> Linear:
        weight = torch.cat(run.head_weights())[head.spans[part]].numpy()
        return Linear(weight, np.array(head.biases[part], np.float32))

    overlap = layer("overlap") if "overlap" in head.parts else None
    examples = run.examples and widened(run.examples)
    kit = Kit.of(widened(run.negatives), stored_sounds(run), layer(part), overlap, examples)
    sizes = [network.embedding_size for network in run.backbones.values()]
    return kit.save(writer, run.networks_fingerprint(), sizes)


def export(
    run: Run,
    folder: Path,
    gather: Callable[[Run], Inputs],
    formats: Sequence[GraphFormat],
    hop_s: float,
    force: bool = False,
) -> Manifest:
    """What the folder was taught is kept. `force` sets it aside if the networks have changed."""
    for network in run.backbones.values():
        check_hop(hop_s, network.stride_s, run.window_s)
    with writing(MODEL_FORMAT, folder) as writer:
        learned = {(clip.key, clip.folder) for clip in run.clips}
        if not force:
            check_carried(folder, run.networks_fingerprint(), learned)

        def write(stem: str, graph: Graph, quantization: Quantization) -> StoredGraph:
            files = {f: writer.add(stem, f, WRITERS[f](graph, quantization)) for f in formats}
            return StoredGraph(files, graph.macs, graph.weight_bytes)

        inputs, networks = gather(run), []
        for name, network in run.backbones.items():
            lowering = Lowering(network)
            quantization = _quantization(run, name, lowering, inputs)
            window = write(f"{name}-window", lowering.whole(run.window_frames), quantization)
            step = None
            if lowering.streams:
                graph = lowering.step(run.front_end.frames_in(hop_s), run.window_frames)
                step = write(f"{name}-step", graph, quantization)
            geometry = network.stride_s, network.receptive_field_frames
            networks.append(
                StoredNetwork(name, run.networks[name].expert, window, step, {}, *geometry)
            )
        windows = ((window, 0) for window in inputs.calibration)
        seen = embed(run.backbones.values(), windows, len(inputs.calibration), "head: calibrating")
        examples = torch.cat([seen.values, *run.stored_embeddings()])
        manifest = Manifest(
            version=MODEL_FORMAT.version,
            head=run.head,
            front_end=run.front_end,
            window_s=run.window_s,
            hop_s=hop_s,
            networks=networks,
            classifier=write("classifier", *quantized_classifier(run.head_weights(), examples)),
            run_fingerprint=run.fingerprint(),
            calibration=inputs.source,
            same_class_percent={},
            kit=_kit(run, writer),
        )
        verifier = Verifier(run, inputs.check, hop_s)
        for backend, form in FORMAT_OF_BACKEND.items():
            if form in formats:
                model = Model(folder, backend, manifest=manifest)
                agreements, manifest.same_class_percent[form] = verifier.check(model)
                for stored, agreement in zip(networks, agreements, strict=True):
                    stored.agreement[form] = agreement
        manifest = carried_over(writer, manifest, learned)
        # A model that was never taught can be exported again, so it needs no history.
        writer.publish(manifest, "export" if manifest.taught or manifest.set_aside else None)
    return manifest
