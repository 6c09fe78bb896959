"""`export`: calibrate, quantize, write, verify, and only then publish."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from foil_edge.runtime.backends import FORMAT_OF_BACKEND
from foil_edge.runtime.head import concatenate
from foil_edge.runtime.manifest import (
    MODEL_FORMAT,
    GraphFormat,
    Manifest,
    StoredGraph,
    StoredNetwork,
)
from foil_edge.runtime.model import Model
from foil_edge.runtime.timing import check_hop
from foil_edge.storage.writing import writing
from foil_edge.training.run import Run
from foil_edge_calibration.inputs import Inputs
from foil_edge_export.classifier import quantized_classifier
from foil_edge_export.graph import Graph
from foil_edge_export.lowering import Lowering
from foil_edge_export.onnx_writer import write_onnx
from foil_edge_export.quantization import Quantization, calibrate
from foil_edge_export.tflite_writer import write_tflite
from foil_edge_export.verification import Verifier

WRITERS: dict[GraphFormat, Callable[[Graph, Quantization], bytes]] = {
    "tflite": write_tflite,
    "onnx": write_onnx,
}


def export(
    run: Run,
    folder: Path,
    gather: Callable[[Run], Inputs],
    formats: Sequence[GraphFormat],
    hop_s: float,
) -> Manifest:
    for network in run.backbones.values():
        check_hop(hop_s, network.stride_s, run.window_s)
    with writing(MODEL_FORMAT, folder) as writer:

        def write(stem: str, graph: Graph, quantization: Quantization) -> StoredGraph:
            files = {f: writer.add(stem, f, WRITERS[f](graph, quantization)) for f in formats}
            return StoredGraph(files, graph.macs, graph.weight_bytes)

        inputs, networks, embeddings = gather(run), [], []
        for name, network in run.backbones.items():
            lowering = Lowering(network)
            graph = lowering.whole(run.window_frames)
            quantization, seen = calibrate(graph, inputs.calibration, f"{name}: calibrating")
            window, step = write(f"{name}-window", graph, quantization), None
            if lowering.streams:
                graph = lowering.step(run.front_end.frames_in(hop_s), run.window_frames)
                step = write(f"{name}-step", graph, quantization)
            geometry = network.stride_s, network.receptive_field_frames
            networks.append(
                StoredNetwork(name, run.networks[name].expert, window, step, {}, *geometry)
            )
            embeddings.append(seen)
        examples = torch.cat([torch.from_numpy(concatenate(embeddings)), *run.stored_embeddings()])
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
        )
        verifier = Verifier(run, inputs.check, hop_s)
        for backend, form in FORMAT_OF_BACKEND.items():
            if form in formats:
                model = Model(folder, backend, manifest=manifest)
                agreements, manifest.same_class_percent[form] = verifier.check(model)
                for stored, agreement in zip(networks, agreements, strict=True):
                    stored.agreement[form] = agreement
        writer.publish(manifest)
    return manifest
