import numpy as np

from autodiff import nn

from . import Sample, real

LABELS = np.array([2, 0])

SAMPLES = {
    "GaussianCdf": [Sample(lambda x: nn.gelu(x, approximate=False), real(4), host_only=True)],
    "nn.gelu": [Sample(nn.gelu, real(4))],
    "nn.softplus": [Sample(nn.softplus, real(4))],
    "nn.leaky_relu": [Sample(nn.leaky_relu, real(4), real(1))],
    "nn.elu": [Sample(nn.elu, real(4))],
    "nn.softmax": [Sample(lambda x: nn.softmax(x, 0), real(3, 2))],
    "nn.log_softmax": [Sample(nn.log_softmax, real(2, 3))],
    "nn.logsumexp": [Sample(nn.logsumexp, real(2, 3))],
    "nn.sparse_softmax_cross_entropy": [
        Sample(lambda x: nn.sparse_softmax_cross_entropy(x, LABELS), real(2, 3))
    ],
    "nn.conv2d": [
        Sample(
            lambda x, k, b: nn.conv2d(x, k, b, (2, 1), "same"),
            real(2, 2, 3, 3),
            real(2, 2, 2, 2),
            real(2),
        )
    ],
    "nn.max_pool": [Sample(lambda x: nn.max_pool(x, 2, padding=1), real(2, 3, 3))],
    "nn.avg_pool": [Sample(lambda x: nn.avg_pool(x, 2, 1), real(2, 3, 3))],
}
