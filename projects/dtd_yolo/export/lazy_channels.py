"""A stand-in for a feature map that records channel permutations instead of executing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Computes the given channels, in ascending order, of one layer's output.
ChannelSource = Callable[[tuple[int, ...]], Tensor]


@dataclass
class LazyChannels:
    """For each channel of a feature map, its source and its index in that source."""

    origins: list[tuple[ChannelSource, int]]

    @classmethod
    def from_source(cls, source: ChannelSource, num_channels: int) -> "LazyChannels":
        return cls([(source, index) for index in range(num_channels)])

    @classmethod
    def from_features(cls, features: "Tensor | LazyChannels") -> "LazyChannels":
        if isinstance(features, LazyChannels):
            return features
        num_channels = int(features.shape[1])

        def select_channels(indices: tuple[int, ...]) -> Tensor:
            if len(indices) == num_channels:
                return features
            if indices[-1] - indices[0] == len(indices) - 1:
                return features[:, indices[0] : indices[-1] + 1]
            return features.index_select(1, torch.tensor(indices))

        return cls.from_source(cache(select_channels), num_channels)

    @classmethod
    def interleave(
        cls, first: "Tensor | LazyChannels", second: "Tensor | LazyChannels"
    ) -> "LazyChannels":
        pairs = zip(
            cls.from_features(first).origins, cls.from_features(second).origins, strict=True
        )
        return cls(list(chain.from_iterable(pairs)))

    def chunk(self, num_chunks: int, _dim: int) -> list["LazyChannels"]:
        size = len(self.origins) // num_chunks
        return [
            LazyChannels(self.origins[index * size : (index + 1) * size])
            for index in range(num_chunks)
        ]

    def contiguous(self, **_: Any) -> "LazyChannels":
        return self

    def gather_channels(self) -> tuple[Tensor, Tensor]:
        """Compute the channels grouped by source. Return them, and each one's logical index."""
        requests: dict[ChannelSource, dict[int, int]] = {}
        for channel, (source, index) in enumerate(self.origins):
            requests.setdefault(source, {})[index] = channel
        parts = []
        order = []
        for source, channels_by_index in requests.items():
            indices = tuple(sorted(channels_by_index))
            parts.append(source(indices))
            order += [channels_by_index[index] for index in indices]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0], torch.tensor(order)

    def to_tensor(self) -> Tensor:
        features, order = self.gather_channels()
        return features.index_select(1, order.argsort())

    def _convolve(self, weight: Tensor, bias: Tensor | None, *args: Any) -> "Tensor | LazyChannels":
        """Apply `conv2d`, whose last argument is `groups`, by permuting its weights."""
        groups = args[-1]
        first_source = self.origins[0][0]
        is_pointwise = groups == 1 and weight.shape[2:] == (1, 1)
        has_one_source = all(source is first_source for source, _ in self.origins)
        if is_pointwise and has_one_source and isinstance(first_source, ReorgSource):
            return first_source.apply_pointwise([index for _, index in self.origins], weight, bias)
        if groups == 1:
            features, order = self.gather_channels()
            return functional.conv2d(features, weight.index_select(1, order), bias, *args)
        if groups == len(self.origins) == len(weight) and bias is not None:  # Depthwise.
            features, order = self.gather_channels()
            output = functional.conv2d(
                features, weight.index_select(0, order), bias.index_select(0, order), *args
            )
            origins = LazyChannels.from_features(output).origins
            return LazyChannels([origins[index] for index in order.argsort().tolist()])
        return functional.conv2d(self.to_tensor(), weight, bias, *args)

    @classmethod
    def __torch_function__(
        cls, function: Callable, _types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        if function is torch.cat:
            return cls([origin for part in args[0] for origin in cls.from_features(part).origins])
        if function is functional.conv2d:
            return args[0]._convolve(*args[1:])
        return function(args[0].to_tensor(), *args[1:], **kwargs or {})


@dataclass(eq=False)
class ReorgSource:
    """Space-to-depth as a 2×2 convolution at stride 2, into which a following 1×1 can merge."""

    inputs: LazyChannels

    def __call__(self, indices: tuple[int, ...]) -> Tensor:
        return self.apply_pointwise(indices, torch.eye(len(indices))[..., None, None], None)

    def apply_pointwise(
        self, indices: Sequence[int], weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        """Convolve the space-to-depth channels `indices` with the 1×1 `weight`."""
        first_channel = min(indices) // 4
        last_channel = max(indices) // 4
        used_inputs = LazyChannels(self.inputs.origins[first_channel : last_channel + 1])
        features, order = used_inputs.gather_channels()
        merged = torch.zeros(len(weight), 4 * len(order))
        merged[:, torch.tensor(indices) - 4 * first_channel] = weight.flatten(1)
        kernel = merged.reshape(len(weight), -1, 2, 2)[:, order]
        # The round trip through a list makes the kernel a constant for the tracer.
        return functional.conv2d(features, torch.tensor(kernel.tolist()), bias, 2)
