"""Reads predicted classes from a model's output units."""

from dataclasses import replace

import numpy as np

from basinlab.engine.landscape import Objective


def logit_objective(objective: Objective) -> Objective:
    """Returns the objective without its output activation, so that its outputs are logits.

    Classes are read from the logits because saturated outputs can tie.
    """
    return replace(objective, output="linear")


def class_scores(logits: np.ndarray) -> np.ndarray:
    """Turns logits (..., K) into one score per class. The first largest score is the prediction.

    A single output stands for two classes, and the first class then has a score of zero.
    """
    return np.concatenate([np.zeros_like(logits), logits], -1) if logits.shape[-1] == 1 else logits
