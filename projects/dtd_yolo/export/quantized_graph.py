"""Edits to a quantized graph that make it faster, smaller or closer to the float one."""

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

# Weights use 7 bits.
MAX_WEIGHT = 64


def find_first_convolution(graph: onnx.GraphProto) -> onnx.NodeProto:
    return next(node for node in graph.node if node.op_type == "Conv")


def _map_producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def has_folded_stem(graph: onnx.GraphProto) -> bool:
    """Return whether, in a float graph, only the first convolution reads the unscaled frame."""
    producers = _map_producers(graph)
    stem_input = name = find_first_convolution(graph).input[0]
    for op_type in ("Pad", "Transpose", "Cast"):
        if name not in producers or producers[name].op_type != op_type:
            return False
        name = producers[name].input[0]
    return sum(stem_input in node.input for node in graph.node) == 1


class QuantizedGraph:
    """Each method edits the graph in place. Call `compact_graph` last."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.stem = find_first_convolution(graph)
        self.producers = _map_producers(graph)
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}

    def _set_initializer(self, name: str, values: np.ndarray) -> None:
        self.initializers[name].CopyFrom(from_array(np.asarray(values), name))

    def requantize_stem(self, weight: np.ndarray) -> None:
        """Round the stem's float `weight` so that each filter's sum per color is preserved.

        A faint object differs from a bright sky by a few gray levels, which an error in that sum
        would exceed.
        """
        weight_name, scale_name = self.producers[self.stem.input[1]].input[:2]
        scaled = weight / to_array(self.initializers[scale_name])[:, None, None, None]
        # Packed channels are (column, color); `exact` is (filter, color, taps).
        by_color = scaled.reshape(len(weight), -1, 3, weight[0, 0].size).swapaxes(1, 2)
        exact = by_color.reshape(len(weight), 3, -1)
        rounded = np.floor(exact)
        num_rounded_up = (exact - rounded).sum(2, keepdims=True).round()
        remainder_ranks = (rounded - exact).argsort(2).argsort(2)  # 0 is the largest remainder.
        rounded += remainder_ranks < num_rounded_up
        restored = rounded.reshape(by_color.shape).swapaxes(1, 2).reshape(weight.shape)
        self._set_initializer(weight_name, restored.clip(-MAX_WEIGHT, MAX_WEIGHT).astype(np.int8))

    def remove_input_quantization(self) -> None:
        """Dequantize the uint8 frame directly, instead of casting it and quantizing it again."""
        dequantize = self.producers[self.stem.input[0]]
        quantize = self.producers[dequantize.input[0]]
        pad = self.producers[quantize.input[0]]
        transpose = self.producers[pad.input[0]]
        cast = self.producers[transpose.input[0]]
        self.stem.input[0] = pad.output[0]
        cast.op_type = dequantize.op_type
        cast.input.extend(dequantize.input[1:])
        cast.ClearField("attribute")
        # OpenVINO drops a scale of 1, and then treats the input as float. Powers of two are exact.
        weight_scale_name = self.producers[self.stem.input[1]].input[1]
        for name, factor in ((cast.input[1], 0.5), (weight_scale_name, 2)):
            self._set_initializer(name, to_array(self.initializers[name]) * factor)

    def quantize_upsampling(self) -> None:
        """Make nearest-neighbor upsampling, which only copies, work on uint8 values."""
        consumers = {name: node for node in self.graph.node for name in node.input}
        for resize in [node for node in self.graph.node if node.op_type == "Resize"]:
            producer = self.producers[resize.input[0]]
            consumer = consumers[resize.output[0]]
            if (producer.op_type, consumer.op_type) == ("DequantizeLinear", "QuantizeLinear"):
                resize.input[0] = producer.input[0]
                resize.output[0] = consumer.output[0]
                self.graph.node.remove(consumer)

    def compact_graph(self) -> None:
        """Remove unused nodes, and number the internal names, which are a tenth of the file."""
        graph = self.graph
        used_names = {value.name for value in graph.output}
        for node in reversed(list(graph.node)):
            if used_names.isdisjoint(node.output):
                graph.node.remove(node)
            else:
                used_names.update(node.input)
        for name in self.initializers.keys() - used_names:
            graph.initializer.remove(self.initializers[name])
        graph.ClearField("value_info")

        public_names = {"", *(value.name for value in [*graph.input, *graph.output])}
        internal_names = used_names.union(*(node.output for node in graph.node)) - public_names
        short_names = {name: str(index) for index, name in enumerate(sorted(internal_names))}
        for tensor in graph.initializer:
            tensor.name = short_names[tensor.name]
        for node in graph.node:
            node.ClearField("name")
            for names in (node.input, node.output):
                names[:] = [short_names.get(name, name) for name in names]
