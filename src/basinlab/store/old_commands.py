"""Makes a command that basinlab 0.1 recorded give its stored result again, or refuse to run.

Such a command holds no fingerprint, and relies on defaults that have changed since.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

EXPECT = "+sweep.expect="
FROM_PYTHON, UNCHECKED = "python", "unchecked"  # parts of an expectation that make a command refuse
# Overrides that are read differently now, or that depend on files or the environment.
_UNSAFE_WORDS = re.compile(r"=\{|sort\(|shuffle\(|\$|sweeper|searchpath|--config-|experiment=\S*(/|\.ya?ml)")


def _cannot_repeat(config: Mapping[str, Any]) -> bool:
    """Whether the cell used the user's own files or code, or something whose results were corrected."""
    targets = [value for key, value in config.items() if key.endswith("._target_") and value]
    return (
        any(not target.startswith("basinlab.") for target in targets)
        or any(map(config.get, ("init.path", "init.sweep", "order.path")))
        or config["data.name"] in ("file", "digits")
        or config["optimizer.name"].startswith(("schedule_free", "dpsgd"))
    )


def pinned(command: str, configs: Sequence[Mapping[str, Any]], varied: Sequence[str]) -> str:
    """Adds the stored values of the defaults that changed, and a refusal where those are not enough.

    Args:
        command: The recorded command. One that this function returned stays as it is.
        configs: The resolved config of each of the sweep's cells.
        varied: The keys that the sweep varied.

    Returns:
        The command to show.
    """
    if EXPECT in command:
        return command
    words = shlex.split(command)
    typed = {key.lstrip("+"): text for key, _, text in (word.partition("=") for word in words)}
    refuse = bool(_UNSAFE_WORDS.search(command)) or any(map(_cannot_repeat, configs))
    pins = ["init.grid=true"] * all(config["init.name"] == "file" for config in configs)
    for key in ("model.hidden", "optimizer.lr"):
        if (key in typed or key in varied) and "auto" not in typed.get(key, ""):
            continue
        values = {json.dumps(config[key], separators=(",", ":")) for config in configs if config[key]}
        if len(values) > 1 or key in varied:
            refuse = True
        else:
            pins += [f"{key}={value}" for value in values]
    if refuse:
        from_python = configs[0]["data.name"] == "file" and not configs[0].get("data.path")
        pins.append(EXPECT + "-".join([FROM_PYTHON] * from_python + [UNCHECKED]))
    return shlex.join([*words, *pins])
