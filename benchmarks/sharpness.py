"""Sharpness beside PyHessian's method in PyTorch, for 16 trained members of 40-100-100-10 on MNIST-1D.

    taskset -c 0 python benchmarks/sharpness.py [relu] [tanh]     (default: relu; needs torch)

PyHessian (Yao et al. 2020) differentiates the loss once, and then runs the power iteration through the kept
graph until its estimate changes by less than a relative tolerance. ARPACK in float64 is the reference.
"""

import os
import sys
import tempfile
import time

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from tables import row

import basinlab

CELL = (
    "data=mnist1d model.hidden=[100,100] loss=cross_entropy optimizer=momentum optimizer.lr=0.05 init=he "
    "order.batch_size=100 train.epochs=20 population.inits=16 census.enabled=false figures.enabled=false"
)
TOLERANCES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5)  # the first is PyHessian's default


def hessian_product(sweep, flat, dtype):
    """Returns the function that multiplies a flat vector by one member's Hessian, in PyTorch."""
    data, activation = sweep.data(0), getattr(torch, sweep.configs[0]["model.activation"])
    layers = sweep.landscape(0).unflatten(flat)
    params = [
        torch.tensor(part, dtype=dtype, requires_grad=True) for w in layers for part in (w[:, 0], w[:, 1:])
    ]
    x = torch.tensor(data.inputs, dtype=dtype)
    for depth in range(len(layers)):
        x = torch.nn.functional.linear(
            activation(x) if depth else x, params[2 * depth + 1], params[2 * depth]
        )
    loss = torch.nn.functional.cross_entropy(x, torch.tensor(data.labels, dtype=torch.long))
    gradients = torch.autograd.grad(loss, params, create_graph=True)

    def product(vector):
        parts = [v.view_as(p) for v, p in zip(vector.split([p.numel() for p in params]), params, strict=True)]
        return torch.cat(
            [h.ravel() for h in torch.autograd.grad(gradients, params, parts, retain_graph=True)]
        )

    return product


def power_iteration(sweep, flat, tolerance):
    product, vector, last = hessian_product(sweep, flat, torch.float32), torch.randn(len(flat)), np.inf
    for _ in range(1000):
        vector = vector / vector.norm()
        image = product(vector)
        vector, estimate = image, float(image @ vector)
        if abs(estimate - last) < tolerance * abs(estimate):
            break
        last = estimate
    return estimate


def exact(sweep, flat):
    product = hessian_product(sweep, flat, torch.float64)
    hessian = LinearOperator(
        (len(flat),) * 2, lambda v: product(torch.tensor(v.ravel())).numpy(), dtype=float
    )
    return eigsh(hessian, 1, which="LA", tol=1e-4, return_eigenvectors=False)[0]


def measured(name, function, truth):
    """Prints a method's row, and returns its CPU time if every member is within 1%."""
    began = time.process_time()
    errors = abs(np.asarray(function()) / truth - 1)
    seconds = time.process_time() - began
    row(name, f"{seconds:.2f}", f"{errors.max():.3%}", int((errors > 0.01).sum()))
    return seconds if errors.max() <= 0.01 else None


def compare(activation):
    with tempfile.TemporaryDirectory() as folder:
        sweep = basinlab.run([f"store={folder}", f"model.activation={activation}", *CELL.split()], quiet=True)
        landscape, weights = sweep.landscape(0), sweep.weights(0)
        truth = np.array([exact(sweep, flat) for flat in weights])
        row(activation, "CPU seconds", "Largest error", "Members off by over 1%")
        measured("basinlab, with compiling", lambda: landscape.sharpness(weights), truth)
        ours, theirs = measured("basinlab", lambda: landscape.sharpness(weights), truth), None
        for tolerance in TOLERANCES:
            torch.manual_seed(0)
            theirs = theirs or measured(
                f"PyHessian's method, tolerance {tolerance:g}",
                lambda tolerance=tolerance: [power_iteration(sweep, flat, tolerance) for flat in weights],
                truth,
            )
    if ours and theirs:
        print(f"At 1%, basinlab is {theirs / ours:.1f} times as fast.")
    return bool(ours and (not theirs or theirs >= 2 * ours))


if __name__ == "__main__":
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    sys.exit(not all([compare(activation) for activation in sys.argv[1:] or ["relu"]]))  # noqa: C419
