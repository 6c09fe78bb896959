"""From a torch backbone to its op graphs."""

from foil_edge.training.models.backbone import Backbone
from foil_edge.training.models.cnn14 import ConvNet
from foil_edge.training.models.mobilenet import MobileNet
from foil_edge_export.convnet import ConvNetLowering
from foil_edge_export.graph import Graph
from foil_edge_export.mobilenet import MobileNetLowering
from foil_edge_export.streaming import Streaming, WholeWindow


class Lowering:
    """A network's graphs. They share kernels and ranges, so they are quantized alike."""

    def __init__(self, network: Backbone, stock: bool = False) -> None:
        self._bands, self._stock = network.front_end.bands, stock
        self._layers: ConvNetLowering | MobileNetLowering
        if isinstance(network, ConvNet):
            self._layers = ConvNetLowering(network)
        elif isinstance(network, MobileNet):
            self._layers = MobileNetLowering(network)
        else:
            raise TypeError(f"Export has no lowering for the backbone {type(network).__name__}.")

    @property
    def streams(self) -> bool:
        return self._layers.streams

    def whole(self, frames: int, window_frames: int | None = None) -> Graph:
        """The graph over `frames`, pooled over all of them or over the last `window_frames`."""
        graph = Graph(stock=self._stock)
        return self._lower(graph, WholeWindow(graph), frames, window_frames or frames)

    def step(self, hop_frames: int, window_frames: int) -> Graph:
        graph = Graph(stock=self._stock)
        return self._lower(graph, Streaming(graph, hop_frames), hop_frames, window_frames)

    def _lower(self, graph: Graph, mode: WholeWindow, frames: int, window_frames: int) -> Graph:
        log_mel = graph.input("log_mel", (1, frames, self._bands, 1))
        graph.outputs.insert(0, self._layers.embedding(graph, mode, log_mel, window_frames))
        return graph
