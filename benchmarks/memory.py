"""The peak memory of whole commands on Fashion-MNIST, 60,000 × 784, from reading to the stored report.

python benchmarks/memory.py [WORD]     needs Debian's dataset-fashion-mnist, or an earlier download
"""

import os
import subprocess
import sys
import tempfile

LIMIT = 1024  # MiB
RUN = ["-m", "basinlab", "run", "data=fashion_mnist", "store=results", "train.epochs=1"]
MLP = [*RUN, "model.hidden=[100]", "population.inits=4"]
COMMANDS = {
    "784-100-10, 4 members": MLP,
    "two learning rates, with a validation set": [
        *MLP,
        "optimizer.lr=1e-3,3e-3",
        "data.validation_fraction=0.1",
    ],
    "model=cnn, 2 members": [*RUN, "model=cnn", "population.inits=2"],
}
IMPORTS = ["-c", "import jax, optax, hydra, mlflow, matplotlib.figure"]


def peak(arguments):
    """The largest resident size of a Python process with these arguments, in MiB, on Linux."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return usage.ru_maxrss / 1024


def main(word=""):
    print(f"The imports alone: {peak(IMPORTS):.0f} MiB. The inputs: {70_000 * 784 * 4 / 2**20:.0f} MiB")
    met = True
    for name, arguments in COMMANDS.items():
        if word in name:
            taken = peak(arguments)
            met &= taken < LIMIT
            print(f"{name}: {taken:.0f} MiB, {'under' if taken < LIMIT else 'NOT under'} {LIMIT}", flush=True)
    sys.exit(not met)


if __name__ == "__main__":
    main(*sys.argv[1:])
