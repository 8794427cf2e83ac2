"""Config keys and cells in words, for a reader who does not know the config."""

from collections.abc import Sequence

from basinlab.measurements.kit.results import Results
from basinlab.measurements.kit.text import value_text

KEY_WORDS = {
    "optimizer.lr": "learning rate",
    "init.scale": "init scale",
    "model.output": "output unit",
    "model.hidden": "hidden units",
    "model.activation": "activation",
    "order.batch_size": "batch size",
    "order.fork_epoch": "fork epoch",
    "order.rejoin_epoch": "rejoin epoch",
    "loss.l2": "weight decay",
    "train.epochs": "epochs",
    "data.lags": "lags",
    "data.size": "examples",
    "data.train_size": "training set size",
    "data.label_noise": "label noise",
    "population.inits": "initializations",
}

_MEANINGS = {
    "name": "The study that the cell is filed under.",
    "experiment": "The study whose file gave the cell's settings.",
    "seed": "The seed of the initializations and of the orders of the examples.",
    "data.name": "The data set.",
    "data.seed": "The seed of the split into training and held-out examples, and of generated data.",
    "data.size": "The number of examples that are generated.",
    "data.noise": "The standard deviation of the noise in the generated data.",
    "data.features": "The columns that are used as inputs, by name or position.",
    "data.lags": "The number of past values from which the series is predicted.",
    "data.standardize": "Whether the data is scaled by the training set's mean and standard deviation.",
    "data.train_size": "The number, or the share, of the examples that are trained on.",
    "data.label_noise": "The share of the training examples that are given a wrong label.",
    "data.augment": "The random changes that are made to each training example.",
    "data.validation_fraction": "The share of the examples that is held out to choose between cells.",
    "data.test_fraction": "The share of the examples that is held out for the final test.",
    "model.name": "The kind of network.",
    "model.hidden": "The number of units in each hidden layer.",
    "model.activation": "The activation function of the hidden units.",
    "model.output": "The activation function of the output units.",
    "model.bias": "Whether the units have biases.",
    "model.channels": "The number of channels of each convolution.",
    "model.kernel": "The size of each convolution's kernel.",
    "model.norm": "The normalisation in each hidden layer.",
    "model.residual": "Whether the hidden layers have residual links.",
    "model.dropout": "The probability that a hidden unit is dropped in an update.",
    "loss.name": "The loss: mse is half the mean squared error.",
    "loss.l2": "The weight decay: the loss includes this times half the sum of the squared weights.",
    "optimizer.name": "The rule that turns gradients into updates.",
    "optimizer.lr": "The learning rate, which scales each update.",
    "optimizer.momentum": "The share of the previous update that is carried into the next.",
    "optimizer.weight_decay": "The weight decay that the optimizer applies, outside the loss.",
    "optimizer.schedule": "How the learning rate falls during training.",
    "optimizer.decay_epochs": "The time scale of the learning rate's schedule, in epochs.",
    "optimizer.warmup_epochs": "The number of epochs over which the learning rate rises at first.",
    "order.name": "The order in which the examples are presented. With batch, each update uses them all.",
    "order.batch_size": "The number of examples in each update.",
    "order.fork_epoch": "The epoch from which members with one initialization see different orders.",
    "order.rejoin_epoch": "The epoch from which members with one initialization see the same order again.",
    "init.name": "How the initial weights are chosen. With plane, they form a grid.",
    "init.scale": "The size of the initial weights, such as their standard deviation.",
    "init.extent": "Half the width of the grid of initial weights.",
    "init.offset": "How far the grid of initial weights is moved from its centre.",
    "init.resolution": "The number of pixels along each axis of the grid.",
    "population.inits": "The number of initializations.",
    "population.orders": "The number of orders of the examples that each initialization is trained under.",
    "train.epochs": "The number of passes over the training set.",
    "train.precision": "The floating-point format of the weights.",
    "train.stop_loss": "The loss at which a member stops training.",
    "train.stop_grad": "The norm of the gradient at which a member stops training.",
}
_GROUPS = {
    "data": "the data",
    "model": "the network",
    "loss": "the loss",
    "optimizer": "the optimizer",
    "order": "the order of the examples",
    "init": "the initialization",
    "train": "training",
}


def key_words(key: str) -> str:
    """Returns a config key as a paper would name it: `optimizer.lr` is "learning rate"."""
    return KEY_WORDS.get(key, key.removesuffix(".name"))


def key_meaning(key: str) -> str:
    """Returns a sentence on a config key. For a rare key, it only says what the key belongs to."""
    group, _, option = key.partition(".")
    owner = _GROUPS.get(group, f"the analysis {group}")
    if option == "enabled":
        return f"Whether {owner} was run."
    if option == "_target_":
        return f"The user's own code for {owner}."
    return _MEANINGS.get(key, f"The setting {option} of {owner}.")


def settings_words(results: Results, cell: int, keys: Sequence[str]) -> str:
    """Returns a cell's values of these keys, as in "hidden units 8-4, learning rate 0.3"."""
    config = dict(results.listing(cell).config)
    if isinstance(hidden := config.get("model.hidden"), list):  # in a sentence, brackets are for intervals
        config["model.hidden"] = "-".join(map(str, hidden)) or "none"
    return ", ".join(f"{key_words(k)} {value_text(config[k], 6)}" for k in keys if config.get(k) is not None)


def cell_words(results: Results, cell: int) -> str:
    """Names a cell with its swept settings, as in "cell 3 (learning rate 0.3)"."""
    settings = settings_words(results, cell, results.varied)
    return f"cell {cell} ({settings})" if settings else f"cell {cell}"
