"""Networks in plain NumPy, differentiated by hand: the independent answer for the engine's tests."""

from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax, softmax

UNITS = {  # the function, and its slope in terms of its value
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "logistic": (expit, lambda y: y * (1 - y)),
    "relu": (lambda a: np.maximum(a, 0), lambda y: y > 0),
    "linear": (lambda a: a, np.ones_like),
}


class Net:
    def __init__(self, sweep, cell=0):
        config, self.data = sweep.cells.iloc[cell], sweep.data(cell)
        self.bias, self.activation = int(config["model.bias"]), config["model.activation"]
        self.output, self.loss_name, self.l2 = config["model.output"], config["loss.name"], config["loss.l2"]
        self.sizes = [self.data.inputs.shape[1], *config["model.hidden"], self.data.targets.shape[1]]

    def layers(self, w):
        shapes = [(m, n + self.bias) for n, m in pairwise(self.sizes)]
        pieces = np.split(w, np.cumsum([m * n for m, n in shapes])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def forward(self, w, x):
        """What each layer was fed, and the last one's net inputs."""
        fed = []
        for layer in self.layers(w):
            x = UNITS[self.activation][0](x) if fed else x
            fed.append(np.c_[np.ones((len(x), self.bias)), x])
            x = fed[-1] @ layer.T
        return fed, x

    def outputs(self, w, x):
        net = self.forward(w, x)[1]
        return softmax(net, axis=1) if self.output == "softmax" else UNITS[self.output][0](net)

    def data_loss(self, w, x, t):
        net = self.forward(w, x)[1]
        if self.loss_name == "mse":
            return ((t - self.outputs(w, x)) ** 2).sum() / (2 * len(x))
        if self.output == "softmax":
            return -(t * log_softmax(net, axis=1)).sum() / len(x)
        return (np.logaddexp(0, net) - t * net).sum() / len(x)

    def loss(self, w):
        return self.data_loss(w, self.data.inputs, self.data.targets) + self.l2 / 2 * w @ w

    def gradient(self, w, rows=slice(None)):
        x, t = self.data.inputs[rows], self.data.targets[rows]
        fed, net = self.forward(w, x)
        if self.loss_name == "perceptron":
            delta = -t * (t * net <= 0)
        else:
            y = self.outputs(w, x)
            delta = y - t
            if self.loss_name == "mse" and self.output == "softmax":
                delta = y * (delta - (delta * y).sum(1, keepdims=True))
            elif self.loss_name == "mse":
                delta = delta * UNITS[self.output][1](y)
        pieces = []
        for layer, inputs in zip(self.layers(w)[::-1], fed[::-1], strict=True):
            pieces.insert(0, (delta.T @ inputs).ravel() / len(x))
            delta = (delta @ layer[:, self.bias :]) * UNITS[self.activation][1](inputs[:, self.bias :])
        return np.concatenate(pieces) + self.l2 * w

    def descend(self, w, batches, rule):
        path = [w]
        for number, rows in enumerate(batches):
            path.append(path[-1] - rule(self.gradient(path[-1], rows), number))
        return np.array(path)


def sgd(rate):
    return lambda g, number: rate * g


def heavy_ball(rate, beta, nesterov=False):
    velocity = 0

    def rule(g, number):
        nonlocal velocity
        velocity = beta * velocity + g
        return rate * (g + beta * velocity if nesterov else velocity)

    return rule


def adam(rate, b1=0.9, b2=0.999, eps=1e-8):
    m = v = 0

    def rule(g, number):
        nonlocal m, v
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
        return rate * m / (1 - b1 ** (number + 1)) / (np.sqrt(v / (1 - b2 ** (number + 1))) + eps)

    return rule
