"""Lowering and the two writers, against the torch networks and through the real runtimes."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch

from foil_edge.audio.frontend import FRONT_ENDS
from foil_edge.runtime.backends import (
    SESSION_OF_FORMAT,
    import_onnxruntime,
    onnx_options,
    run_whole,
)
from foil_edge.training.models.backbone import Dimensions
from foil_edge.training.models.mobilenet import ConvNorm
from foil_edge.training.models.registry import build
from foil_edge_export import convnet
from foil_edge_export.classifier import quantized_classifier
from foil_edge_export.exporter import WRITERS
from foil_edge_export.lowering import Lowering
from foil_edge_export.quantization import calibrate
from foil_edge_export.random_weights import settled
from foil_edge_export.reference import run_float
from foil_edge_export.tuning import needs_tuning, tune

STREAMING = {
    "cnn14": Dimensions("cnn14", 2, 3),
    "two-bands": Dimensions("cnn14", 3, 3),
    "panns": Dimensions("cnn14", 2, 3, dense=True),
    "dcase": Dimensions("cnn14", 2, 3, last_pool=True),
    "crnn": Dimensions("crnn", 2, 3),
    "mobilenet": Dimensions("mobilenet", 0.2, 3, front_end="efficientat"),
}
SHAPES = STREAMING | {"fdy": Dimensions("fdy", 2, 3)}
HOPS_AND_COLUMNS = [(32, 12), (64, 12), (96, 4), (32, 2)]


@pytest.fixture(autouse=True)
def split_narrow_networks(monkeypatch):
    """The width of 3 takes the path that paper-size networks take."""
    monkeypatch.setattr(convnet, "LEAST_WEIGHTS", 48 * 96 * 9)


def recording(name, frames):
    rng, front_end = np.random.default_rng(frames), FRONT_ENDS[SHAPES[name].front_end]
    levels = rng.normal(-30, 8, (frames, front_end.bands)) + rng.normal(0, 12, (frames, 1))
    return levels.clip(front_end.floor_db).astype(np.float32)


def network_of(name):
    torch.manual_seed(0)
    log_mels = torch.from_numpy(recording(name, 1024)).unflatten(0, (4, -1))
    network = build(SHAPES[name]).requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, ConvNorm):  # so many random layers would otherwise amplify any error
            layer.norm.bias.fill_(1)
    return settled(network, log_mels)


def quantization_of(network, x, *others):
    graph = Lowering(network).whole(len(x))
    return tune(graph, [x, *others], "") if needs_tuning(network) else calibrate(graph, [x], "")[0]


def on_the_last_window(name, network, x, columns):
    """The network on all of `x`, with whatever pools over time given only the last window."""
    if name == "dcase":  # its last pooling pairs columns from the newest
        return network(x[None, len(x) % 64 :], columns // 2)[0]
    if name != "mobilenet":
        return network(x[None], columns)[0]
    first_excitation = network.layers[4].layers[2]
    with first_excitation.register_forward_pre_hook(lambda _, y: y[0][:, :, -4 * columns :]):
        return network(x[None])[0]


def session_of(folder, form, graph, quantization):
    path = folder / f"{len(list(folder.iterdir()))}.{form}"
    path.write_bytes(WRITERS[form](graph, quantization))
    return SESSION_OF_FORMAT[form](path, 1)


@pytest.mark.parametrize("frames", [129, 401, 161])
@pytest.mark.parametrize("name", SHAPES)
def test_the_whole_graph_is_the_network(name, frames):
    network, x = network_of(name), torch.from_numpy(recording(name, frames))
    (ours,) = run_float(Lowering(network).whole(frames), [x])
    torch.testing.assert_close(ours.flatten(), network(x[None])[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("hop", "columns"), HOPS_AND_COLUMNS)
@pytest.mark.parametrize("name", STREAMING)
def test_streaming_in_float_is_the_network_on_the_whole_recording(name, hop, columns):
    network, x = network_of(name), torch.from_numpy(recording(name, 768))
    graph = Lowering(network).step(hop, 32 * columns)
    state = [torch.zeros(value.shape) for value in graph.inputs[1:]]
    for end in range(hop, len(x) + 1, hop):
        embedding, *state = run_float(graph, [x[end - hop : end], *state])
        if end >= 576:
            wanted = on_the_last_window(name, network, x[:end], columns)
            torch.testing.assert_close(embedding.flatten(), wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(("hop", "columns"), HOPS_AND_COLUMNS[:3])
@pytest.mark.parametrize("name", STREAMING)
def test_streaming_in_int8_is_the_int8_network_on_the_whole_recording(
    tmp_path, name, hop, columns, form
):
    network, x = network_of(name), recording(name, 768)
    graphs, quantization = Lowering(network), quantization_of(network, x)
    whole = graphs.whole(len(x), 32 * columns)
    session = session_of(tmp_path, form, graphs.step(hop, 32 * columns), quantization)
    state = session.blank_inputs()[1:]
    for frames in np.split(x, len(x) // hop):
        streamed, *state = session.run([frames[None, :, :, None], *state])
    wanted = run_whole(session_of(tmp_path, form, whole, quantization), x)
    np.testing.assert_allclose(streamed.flatten(), wanted, atol=1e-5)


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("name", SHAPES)
def test_int8_is_near_float(tmp_path, name, form):
    network, x = network_of(name), recording(name, 129)
    others = np.split(recording(name, 8 * 129), 8)  # tuning needs more than one window
    graph, quantization = Lowering(network).whole(129), quantization_of(network, x, *others)
    wanted = network(torch.from_numpy(x)[None])[0].numpy()
    ours = run_whole(session_of(tmp_path, form, graph, quantization), x)
    assert ours @ wanted / np.linalg.norm(ours) / np.linalg.norm(wanted) > 0.99


@pytest.mark.parametrize("form", WRITERS)
def test_a_dead_layer_exports(tmp_path, form):
    network, x = network_of("cnn14"), recording("cnn14", 129)
    with torch.no_grad():
        network.layers[3].norm.bias.fill_(-1e3)
        network.layers[4].norm.bias.fill_(5)
        network.layers[6].conv.weight[0] = 0
    graph = Lowering(network).whole(129)
    quantization, (wanted,) = calibrate(graph, [x], "")
    ours = run_whole(session_of(tmp_path, form, graph, quantization), x)
    assert np.abs(ours - wanted).max() < 0.05 * wanted.max()


@pytest.mark.parametrize("form", WRITERS)
def test_the_classifier_is_finer_than_eight_bits(tmp_path, form):
    torch.manual_seed(0)
    embeddings = torch.randint(171, (50, 64)) / 170  # with the headroom, these are exact in 8 bits
    matrix = torch.randint(-127, 128, (10, 64)) / 127
    matrix[:, 0] = 1
    graph, quantization = quantized_classifier([matrix, 1000 * matrix[:4]], embeddings)
    session = session_of(tmp_path, form, graph, quantization)
    logits = np.stack([run_whole(session, each) for each in embeddings.numpy()])
    wanted, scale = (embeddings @ matrix.T).numpy(), quantization.activations["logits_0"].scale
    assert scale < 2 * np.ptp(wanted) / 255
    assert (logits[:, :10] - wanted).std() < scale / 20
    assert (logits[:, 10:] / 1000 - wanted[:, :4]).std() < scale / 20


@pytest.mark.parametrize("form", WRITERS)
def test_the_classifier_skips_columns_of_zeros(tmp_path, form):
    torch.manual_seed(0)
    embeddings, wide = torch.rand(20, 700), torch.zeros(527, 700)
    wide[:, 100:612] = torch.randn(527, 512)
    graph, quantization = quantized_classifier([wide, torch.zeros(2, 700)], embeddings)
    assert graph.macs == 527 * 512 + 2 * 8
    logits = run_whole(session_of(tmp_path, form, graph, quantization), embeddings[0].numpy())
    wanted = (wide @ embeddings[0]).numpy()
    np.testing.assert_allclose(logits, [*wanted, 0, 0], atol=0.02 * np.ptp(wanted))


@pytest.mark.parametrize("name", SHAPES)
def test_the_float_tflite_graph_is_the_network(tmp_path, name):
    network, x = network_of(name), recording(name, 129)
    session = session_of(tmp_path, "tflite", Lowering(network, stock=True).whole(129), None)
    wanted = network(torch.from_numpy(x)[None])[0]
    np.testing.assert_allclose(run_whole(session, x), wanted, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["cnn14", "mobilenet"])
def test_an_unknown_layer_is_an_error(name):
    network = network_of(name)
    network.layers[2] = torch.nn.MaxPool2d(2)
    with pytest.raises(TypeError, match="MaxPool2d"):
        Lowering(network).whole(129)


def graphs_of(name):
    network = network_of(name)
    graphs, quantization = Lowering(network), quantization_of(network, recording(name, 129))
    both = [graphs.whole(129), *([graphs.step(32, 128)] if graphs.streams else [])]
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
        assert products == {"QLinearConv": sum(op.type == "conv" for op in graph.ops)}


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
        assert len(products) == sum(op.type == "conv" for op in graph.ops)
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
        network = build(Dimensions("cnn14", 64, 10))
    assert (
        round(sum(p.numel() for n, p in network.named_parameters() if "conv" in n) / 1e6, 1) == 75.5
    )
    graphs = Lowering(network_of("cnn14"))
    step = graphs.step(32, 384)
    columns = [op.output.shape[1] for op in step.ops if op.kernel and not op.kernel.depthwise]
    assert columns == [33, 34, 18, 19, 11, 12, 7, 8, 5, 6, 4, 5]
    assert step.macs < graphs.whole(401).macs / 5
