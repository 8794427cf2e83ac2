"""Landscapes for the census tests, and a NumPy network that shares no code with the one under test."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import expit

from basinlab.engine.landscape import Landscape, Objective
from basinlab.engine.models import Network

XOR_INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])
XOR_TARGETS = np.array([[0], [1], [1], [0.0]])
LINE = np.linspace(-2, 2, 12)[:, None]

ACTIVATE = {"tanh": np.tanh, "logistic": expit, "relu": lambda z: np.maximum(z, 0), "linear": lambda z: z}


def network(inputs, targets, hidden=(), activation="tanh", output="linear", loss="mse", l2=0.0, bias=True):
    model = Network(hidden, activation, bias)
    return Landscape(Objective(model, inputs.shape[1], targets.shape[1], output, loss), inputs, targets, l2)


def xor(l2=0.0, hidden=(2,)):
    return network(XOR_INPUTS, XOR_TARGETS, hidden, output="logistic", l2=l2)


def split(landscape, weights):
    objective = landscape.objective
    layers, start = [], 0
    for n, m in pairwise((objective.inputs, *objective.model.hidden, objective.outputs)):
        end = start + m * (n + objective.model.bias)
        layers.append(weights[..., start:end].reshape(*weights.shape[:-1], m, -1).copy())
        start = end
    return layers


def join(layers):
    return np.concatenate([layer.reshape(*layer.shape[:-2], -1) for layer in layers], axis=-1)


def forward(landscape, weights, inputs=None):
    """Each layer's inputs, and the last net inputs; examples are on the last axis."""
    model, seen = landscape.objective.model, []
    x = (landscape.inputs if inputs is None else inputs).T
    for depth, layer in enumerate(split(landscape, weights)):
        x = ACTIVATE[model.activation](x) if depth else x
        seen.append(np.concatenate([np.ones_like(x[..., :1, :]), x], axis=-2) if model.bias else x)
        x = layer @ seen[-1]
    return seen, x


def xor_gradient(landscape, weights):
    """Backpropagation for tanh units, a logistic output and squared error."""
    seen, net = forward(landscape, weights)
    delta = (expit(net) - landscape.targets.T) * expit(net) * expit(-net) / len(landscape.inputs)
    parts = []
    for layer, x in zip(split(landscape, weights)[::-1], seen[::-1], strict=True):
        parts.append(delta @ x.mT)
        delta = layer[..., 1:].mT @ delta * (1 - x[..., 1:, :] ** 2)
    return join(parts[::-1]) + landscape.l2 * weights


@cache
def xor_ends(l2, count, hidden=(2,)):
    landscape = xor(l2, hidden)
    weights = np.random.default_rng(1).normal(0, 2, (count, landscape.objective.size))
    for _ in range(1000):
        weights -= xor_gradient(landscape, weights)
    return weights


def scipy_flow(landscape, start, time):
    def slope(_, weights):
        return -xor_gradient(landscape, weights)

    def jacobian(_, weights):
        steps = 1e-6 * np.eye(len(weights))
        return (slope(0, weights + steps) - slope(0, weights - steps)) / 2e-6

    return solve_ivp(slope, (0, time), start, "LSODA", jac=jacobian, rtol=1e-6, atol=1e-8).y[:, -1]


def planted(landscape, weights, rng, flip=False, rescale=False):
    """A copy with every hidden layer reordered, and flipped or rescaled unit by unit."""
    model, layers = landscape.objective.model, split(landscape, weights)
    bias = int(model.bias)
    for layer, after in pairwise(layers):
        order = rng.permutation(len(layer))
        layer[:], after[:, bias:] = layer[order], after[:, bias:][:, order]
        for unit in range(len(layer)):
            factor = np.exp(rng.normal(0, 2)) if rescale else 1.0
            if flip and rng.random() < 0.5:
                factor = -factor
                if model.activation == "logistic" and bias:
                    after[:, 0] += after[:, 1 + unit]
            layer[unit] *= factor
            after[:, bias + unit] /= factor
    return join(layers)
