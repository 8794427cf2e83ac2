"""Larger networks through `basinlab.run`, beside plain JAX and PyTorch, which has to be installed for this.

taskset -c 0 python benchmarks/networks.py             all rows, in about six minutes
taskset -c 0 python benchmarks/networks.py cnn own     some of the groups cnn, own, wide and mlp

Times are processor times, without imports and compilation.
"""

import sys
import tempfile

from nets import Cnn, Mlp
from peers import Work, plain_jax, pytorch, through_basinlab
from tables import row

SIGNALS = Work(Cnn((40, 1), (25, 25, 25), (5, 3, 3)), 128, "adam", 4096, 2)
IMAGES = Work(Cnn((28, 28, 1), (16, 32), (3, 3)), 64, "sgd", 1024, 2)
GROUPS = {  # the cases, and the least multiples of plain JAX and of PyTorch that are wanted
    "cnn": ([SIGNALS, IMAGES, Work(Cnn((32, 32, 3), (20, 40), (5, 3), 1, 2), 32, "adam", 128, 1)], 1.3, 2),
    "own": ([SIGNALS, IMAGES], 1, 0),
    "wide": (
        [Work(Mlp((784,), (100,)), 1, "sgd", 2048, 4), Work(Mlp((2000,), (256, 32)), 1, "sgd", 1024, 2)],
        1.3,
        2,
    ),
    "mlp": ([Work(Mlp((784,), (300, 100)), 128, "sgd", 4096, 2)], 0.9, 2),
}


def main():
    missed = []
    print(
        "| Net | Training | Model | PyTorch | Plain JAX | basinlab | ÷ PyTorch | ÷ plain JAX |\n"
        + "|---" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as store:
        for group in sys.argv[1:] or GROUPS:
            cases, *least = GROUPS[group]
            for work in cases:
                net, jax_rate, torch_rate = work.net, plain_jax(work, 0.5), pytorch(work, 0.5)
                models = {"built-in": None}
                if group == "own":
                    models = {"lax.conv": net, "Flax": net.in_flax, "Equinox": net.in_equinox}
                for name, model in models.items():
                    ours = through_basinlab(work, store, 6, model)
                    rates = (f"{rate / 1e3:.3g}" for rate in (torch_rate, jax_rate, ours))
                    ratios = f"{ours / torch_rate:.2f}", f"{ours / jax_rate:.2f}"
                    row(str(net), f"{work.optimizer}, batches of {work.batch_size}", name, *rates, *ratios)
                    missed += [f"{net}, {name}"] * int(ours < max(least[0] * jax_rate, least[1] * torch_rate))
    print("Thousands of examples a second.")
    sys.exit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
