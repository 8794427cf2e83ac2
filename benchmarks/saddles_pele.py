"""pele's side of saddles.py, which runs this file in an environment that has pele and need not have basinlab.

It reads a landscape and starting points from the .npz file that it is given, and replaces them with results.
"""

import contextlib
import logging
import sys
import time

import numpy as np
from pele.potentials import BasePotential
from pele.transition_states import findTransitionState

SECONDS = 6  # for each setting
# pele's default tolerance, 1e-4, is as large as the slopes around these saddles.
COMMON = {"orthogZeroEigs": None, "tol": 1e-6, "verbosity": 0, "index_seed": 0}
SETTINGS = {
    "default steps": {},
    "long steps": {"max_uphill_step": 1.0, "tangentSpaceQuenchParams": {"maxstep": 1.0}},
    "long steps, any curvature": {
        "max_uphill_step": 1.0,
        "tangentSpaceQuenchParams": {"maxstep": 1.0},
        "check_negative": False,
    },
}


class Network(BasePotential):
    """One layer of tanh units, logistic outputs and the squared error, differentiated by hand."""

    def __init__(self, x, t, l2, hidden):
        super().__init__()
        self.x, self.t, self.l2, self.hidden = np.c_[np.ones(len(x)), x], t, float(l2), int(hidden)
        self.activations, self.seconds = np.ones((len(x), self.hidden + 1)), 0.0

    def getEnergyGradient(self, w):
        began, x, h = time.process_time(), self.x, self.activations
        split = self.hidden * x.shape[1]
        first, last = w[:split].reshape(self.hidden, -1), w[split:].reshape(-1, self.hidden + 1)
        h[:, 1:] = units = np.tanh(x @ first.T)
        y = 1 / (1 + np.exp(-h @ last.T))
        error = y - self.t
        delta = error * y * (1 - y) / len(x)
        back = delta @ last[:, 1:] * (1 - units * units)
        gradient = np.concatenate([(back.T @ x).ravel(), (delta.T @ h).ravel()]) + self.l2 * w
        loss = np.vdot(error, error) / (2 * len(x)) + self.l2 / 2 * (w @ w)
        self.seconds += time.process_time() - began
        return loss, gradient

    def getEnergy(self, w):
        return self.getEnergyGradient(w)[0]


def main(file):
    logging.disable()
    with np.load(file) as given:
        starts, landscape = given["starts"], [given[name] for name in ("x", "t", "l2", "hidden")]
    results = {"settings": list(SETTINGS)}
    for name, options in SETTINGS.items():
        np.random.seed(0)
        network, ends, searches, began = Network(*landscape), [], 0, time.process_time()
        while time.process_time() - began < SECONDS and searches < len(starts):
            with contextlib.suppress(ArithmeticError, RuntimeError), np.errstate(all="ignore"):
                ends.append(findTransitionState(starts[searches], network, **COMMON | options).coords)
            searches += 1
        results |= {name: ends, f"{name} cost": [searches, time.process_time() - began, network.seconds]}
    np.savez(file, **results)


if __name__ == "__main__":
    main(sys.argv[1])
