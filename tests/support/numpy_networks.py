"""Backbones in plain NumPy, with PyTorch's names for their weights."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class NumpyResNet:
    """torchvision's ResNet in evaluation mode, which makes its weights up as it goes."""

    def __init__(self, rng):
        self.rng, self.weights = rng, {}

    @staticmethod
    def windows(x, size, stride, fill=0):
        padded = np.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)), constant_values=fill)
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def unit(self, x, conv, norm, channels, size, stride):
        kernel = self.rng.normal(0, 1 / size / x.shape[-1] ** 0.5, (channels, x.shape[-1], size, size))
        scale, bias, mean, variance = self.rng.uniform(0.5, 1, (4, channels))
        names = (f"{conv}.weight", *(f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")))
        self.weights |= dict(zip(names, (kernel, scale, bias, mean, variance), strict=True))
        x = np.einsum("nhwcij,ocij->nhwo", self.windows(x, size, stride), kernel)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias

    def dense_head(self, pooled):
        """torchreid's `fc`."""
        x = self.unit(pooled[:, None, None], "fc.0", "fc.1", 512, 1, 1)[:, 0, 0]
        bias = self.rng.normal(0, 0.1, 512)
        self.weights |= {"fc.0.weight": self.weights["fc.0.weight"][..., 0, 0], "fc.0.bias": bias}
        gain = self.weights["fc.1.weight"] / np.sqrt(self.weights["fc.1.running_var"] + 1e-5)
        return np.maximum(x + gain * bias, 0)

    def __call__(self, images, depth, width, last_stride=2):
        x = self.unit((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], "conv1", "bn1", width, 7, 2)
        x = self.windows(np.maximum(x, 0), 3, 2, -np.inf).max((-2, -1))
        for layer, blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
            for block in range(blocks):
                name, c, stride = (f"layer{layer + 1}.{block}", width * 2**layer, 2 if layer and not block else 1)
                stride = min(stride, last_stride) if layer == 3 else stride
                plan = [(c, 3, stride), (c, 3, 1)] if depth == 18 else [(c, 1, 1), (c, 3, stride), (4 * c, 1, 1)]
                y = x
                for i, settings in enumerate(plan, 1):
                    y = self.unit(np.maximum(y, 0), f"{name}.conv{i}", f"{name}.bn{i}", *settings)
                if y.shape != x.shape:
                    x = self.unit(x, f"{name}.downsample.0", f"{name}.downsample.1", y.shape[-1], 1, stride)
                x = np.maximum(x + y, 0)
        return x.mean((1, 2))


class NumpyOSNet(NumpyResNet):
    """torchreid's OSNet in the same way, in its plain, ibn or ain form."""

    def conv(self, x, name, channels, size=1, stride=1):
        kernel = self.rng.normal(0, 1.4 / size / x.shape[-1] ** 0.5, (channels, x.shape[-1], size, size))
        self.weights[f"{name}.weight"] = kernel
        return np.einsum("nhwcij,ocij->nhwo", self.windows(x, size, stride), kernel, optimize=True)

    def norm(self, x, name, per_image=False):
        scale, variance = self.rng.uniform(0.5, 1, (2, x.shape[-1]))
        bias, mean = self.rng.normal(0, 0.2, (2, x.shape[-1]))
        self.weights |= {f"{name}.weight": scale, f"{name}.bias": bias}
        if per_image:
            mean, variance = x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True)
        else:
            self.weights |= {f"{name}.running_mean": mean, f"{name}.running_var": variance}
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias

    def pointwise(self, x, name, channels):
        return self.norm(self.conv(x, f"{name}.conv", channels), f"{name}.bn")

    def lite(self, x, name):
        x = self.conv(x, f"{name}.conv1", x.shape[-1])
        kernel = self.weights[f"{name}.conv2.weight"] = self.rng.normal(0, 0.3, (x.shape[-1], 1, 3, 3))
        return np.maximum(self.norm((self.windows(x, 3, 1) * kernel[:, 0]).sum((-2, -1)), f"{name}.bn"), 0)

    def gated(self, streams, name):
        """[4, N, H, W, C] -> [N, H, W, C]."""
        channels = streams.shape[-1]
        gates = streams.mean((2, 3))[:, :, None]
        for layer, size in (("fc1", channels // 16), ("fc2", channels)):
            bias = self.weights[f"{name}.{layer}.bias"] = self.rng.uniform(0, 0.5, size)
            gates = self.conv(np.maximum(gates, 0), f"{name}.{layer}", size) + bias
        return (streams / (1 + np.exp(-gates[:, :, None]))).sum(0)

    def block(self, x, name, channels, form):
        narrow = np.maximum(self.pointwise(x, f"{name}.conv1", channels // 4), 0)
        streams = [narrow] * 4
        for stream, letter in enumerate("abcd"):
            for layer in range(stream + 1):
                own = f"conv2{letter}.{layer}" if stream else "conv2a"
                own = f"conv2.{stream}.layers.{layer}" if form == "ain" else own
                streams[stream] = self.lite(streams[stream], f"{name}.{own}")
        y = self.gated(np.stack(streams), f"{name}.gate")
        if form == "ain" and name in ("conv2.0", "conv2.1", "conv3.1", "conv4.0"):
            y = self.norm(self.conv(y, f"{name}.conv3.conv", channels), f"{name}.IN", per_image=True)
        else:
            y = self.pointwise(y, f"{name}.conv3", channels)
        y += x if x.shape == y.shape else self.pointwise(x, f"{name}.downsample", channels)
        if form == "ibn" and name.startswith("conv2"):
            y = self.norm(y, f"{name}.IN", per_image=True)
        return np.maximum(y, 0)

    def __call__(self, images, width, form):
        x = self.conv((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], "conv1.conv", width, 7, 2)
        x = self.norm(x, "conv1.bn", per_image=form != "plain")
        x = self.windows(np.maximum(x, 0), 3, 2, -np.inf).max((-2, -1))
        for stage, channels in ((2, 4 * width), (3, 6 * width), (4, 8 * width)):
            for block in range(2):
                x = self.block(x, f"conv{stage}.{block}", channels, form)
            if stage < 4:
                x = np.maximum(
                    self.pointwise(x, f"pool{stage}.0" if form == "ain" else f"conv{stage}.2.0", channels), 0
                )
                x = sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2].mean((-2, -1))
        return self.dense_head(np.maximum(self.pointwise(x, "conv5", 8 * width), 0).mean((1, 2)))
