"""Lowering and the two writers, against the torch networks and through the real runtimes."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch

from foil_edge.runtime.backends import (
    SESSION_OF_FORMAT,
    import_onnxruntime,
    onnx_options,
    run_whole,
)
from foil_edge.runtime.stream import StepState
from foil_edge.training.models.backbone import Network, Shape
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.exporter import WRITERS, calibrate
from foil_edge_export.lowering import Lowering, lower_classifier
from foil_edge_export.quantization import quantize
from foil_edge_export.reference import run_float
from foil_edge_export.stand_in import settled

STREAMING = {
    "cnn14": Shape("cnn14", 2, 3),
    "two-bands": Shape("cnn14", 3, 3),
    "panns": Shape("cnn14", 2, 3, dense=True),
    "dcase": Shape("cnn14", 2, 3, last_pool=True),
    "crnn": Shape("crnn", 2, 3),
}
SHAPES = STREAMING | {"fdy": Shape("fdy", 2, 3)}
HOPS_AND_COLUMNS = [(32, 12), (64, 12), (96, 4), (32, 2)]


def lowered(network):
    """The width of 3 takes the path that paper-size networks take."""
    return Lowering(network, split_from=48 * 96 * 9)


def recording(frames):
    rng = np.random.default_rng(frames)
    return (rng.normal(-30, 8, (frames, 64)) + rng.normal(0, 12, (frames, 1))).astype(np.float32)


def network_of(name):
    torch.manual_seed(0)
    return settled(Network(SHAPES[name]), torch.from_numpy(recording(1024)).view(4, -1, 64))


def session_of(folder, form, graph, quantization):
    path = folder / f"{len(list(folder.iterdir()))}.{form}"
    path.write_bytes(WRITERS[form](graph, quantization))
    return SESSION_OF_FORMAT[form](path, 1)


@pytest.mark.parametrize("frames", [129, 401, 161])
@pytest.mark.parametrize("name", SHAPES)
def test_the_whole_graph_is_the_network(name, frames):
    network, x = network_of(name), torch.from_numpy(recording(frames))
    (ours,) = run_float(lowered(network).whole(frames), [x])
    torch.testing.assert_close(ours.flatten(), network(x[None])[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("hop", "columns"), HOPS_AND_COLUMNS)
@pytest.mark.parametrize("name", STREAMING)
def test_streaming_in_float_is_the_network_on_the_whole_recording(name, hop, columns):
    network, x = network_of(name), torch.from_numpy(recording(768))
    graph = lowered(network).step(hop, columns)
    state = [torch.zeros(value.shape) for value in graph.inputs[1:]]
    for end in range(hop, len(x) + 1, hop):
        embedding, *state = run_float(graph, [x[end - hop : end], *state])
        if end >= 576:
            # The baseline's last pooling pairs columns from the newest.
            start, last = (end % 64, columns // 2) if name == "dcase" else (0, columns)
            wanted = network(x[None, start:end], last)[0]
            torch.testing.assert_close(embedding.flatten(), wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(("hop", "columns"), HOPS_AND_COLUMNS[:3])
@pytest.mark.parametrize("name", STREAMING)
def test_streaming_in_int8_is_the_int8_network_on_the_whole_recording(
    tmp_path, name, hop, columns, form
):
    graphs, x = lowered(network_of(name)), recording(768)
    whole = graphs.whole(len(x), columns)
    quantization, _ = calibrate(whole, [x], "")
    state = StepState(session_of(tmp_path, form, graphs.step(hop, columns), quantization))
    *_, streamed = map(state.step, np.split(x, len(x) // hop))
    np.testing.assert_allclose(
        streamed, run_whole(session_of(tmp_path, form, whole, quantization), x), atol=1e-5
    )


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("name", SHAPES)
def test_int8_is_near_float(tmp_path, name, form):
    graph, x = lowered(network_of(name)).whole(129), recording(129)
    quantization, (wanted,) = calibrate(graph, [x], "")
    ours = run_whole(session_of(tmp_path, form, graph, quantization), x)
    assert ours @ wanted / np.linalg.norm(ours) / np.linalg.norm(wanted) > 0.99


@pytest.mark.parametrize("form", WRITERS)
def test_a_dead_layer_exports(tmp_path, form):
    network, x = network_of("cnn14"), recording(129)
    with torch.no_grad():
        network.layers[3].norm.bias.fill_(-1e3)
        network.layers[4].norm.bias.fill_(5)
        network.layers[6].conv.weight[0] = 0
    graph = lowered(network).whole(129)
    quantization, (wanted,) = calibrate(graph, [x], "")
    ours = run_whole(session_of(tmp_path, form, graph, quantization), x)
    assert np.abs(ours - wanted).max() < 0.05 * wanted.max()


@pytest.mark.parametrize("form", WRITERS)
def test_the_classifier_is_finer_than_eight_bits(tmp_path, form):
    torch.manual_seed(0)
    rows, ranges = torch.randint(256, (50, 64)) / 255, Ranges()
    matrix = torch.randint(-127, 128, (10, 64)) / 127
    matrix[:, 0] = 1
    ranges.observe("input", rows)
    ranges.observe("logits", rows @ matrix.T)
    graph = lower_classifier(matrix, torch.ones(10))
    quantization = quantize(graph, ranges)
    session = session_of(tmp_path, form, graph, quantization)
    errors = np.stack([run_whole(session, row) for row in rows.numpy()]) - (rows @ matrix.T).numpy()
    assert errors.std() < quantization.grids["logits"].scale / 20


def graphs_of(name):
    graphs = lowered(network_of(name))
    quantization, _ = calibrate(graphs.whole(129), [recording(129)], "")
    both = [graphs.whole(129), *([graphs.step(32, 4)] if graphs.streams else [])]
    return [(graph, quantization) for graph in both]


@pytest.mark.parametrize("name", SHAPES)
def test_every_product_that_onnx_runtime_executes_is_integer(tmp_path, name):
    for graph, quantization in graphs_of(name):
        data, options = WRITERS["onnx"](graph, quantization), onnx_options(1)
        onnx.checker.check_model(data, full_check=True)
        options.optimized_model_filepath = str(tmp_path / "executed.onnx")
        import_onnxruntime().InferenceSession(data, options)
        executed = Counter(
            node.op_type for node in onnx.load(tmp_path / "executed.onnx").graph.node
        )
        products = {
            op: n
            for op, n in executed.items()
            if any(w in op for w in ("Conv", "MatMul", "Gemm", "GRU"))
        }
        assert products == {"QLinearConv": sum(op.kind == "conv" for op in graph.ops)}


@pytest.mark.parametrize("name", SHAPES)
def test_every_product_that_litert_executes_is_integer_and_per_channel(tmp_path, name):
    for graph, quantization in graphs_of(name):
        interpreter = session_of(tmp_path, "tflite", graph, quantization).interpreter
        tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
        ops = interpreter._get_ops_details()
        products = [
            op
            for op in ops
            if "CONV" in op["op_name"] or op["op_name"] in ("FULLY_CONNECTED", "BATCH_MATMUL")
        ]
        assert len(products) == sum(op.kind == "conv" for op in graph.ops)
        for op in products:
            x, weight, bias, y = (tensors[index] for index in (*op["inputs"], *op["outputs"]))
            assert (x["dtype"], weight["dtype"], y["dtype"]) == (np.int8,) * 3
            assert (
                len(weight["quantization_parameters"]["scales"])
                == bias["shape"][0]
                == y["shape"][3]
            )
        # XNNPACK takes the graph in one piece, from its inputs to its outputs.
        (delegate,) = (op for op in ops if op["op_name"] == "DELEGATE")
        assert set(delegate["outputs"]) == {
            each["index"] for each in interpreter.get_output_details()
        }


def test_a_paper_size_step_is_a_fraction_of_the_window():
    with torch.device("meta"):
        network = Network(Shape("cnn14", 64, 10))
    assert (
        round(sum(p.numel() for n, p in network.named_parameters() if "conv" in n) / 1e6, 1) == 75.5
    )
    graphs = lowered(network_of("cnn14"))
    step = graphs.step(32, 12)
    columns = [op.output.shape[1] for op in step.ops if op.kernel and not op.kernel.depthwise]
    assert columns == [33, 34, 18, 19, 11, 12, 7, 8, 5, 6, 4, 5]
    assert step.macs < graphs.whole(401).macs / 5
