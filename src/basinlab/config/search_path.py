"""Where Hydra looks for group and experiment files: the user's folders first, then the built-in ones."""

import os
import re
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult

from basinlab.config.hydra_internals import FileConfigSource, SourcesRegistry, create_config_search_path
from basinlab.errors import InputError

_PACKAGE = Path(__file__).parents[1]
HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]  # in a wheel, or in a checkout
_QUESTION = re.compile(r"(?:# *@package.*\n)?+((?:#.{1,200}\n){0,3}?#.{1,200}\?) *\n")


class ExperimentSource(FileConfigSource):
    """Shows a folder of files as the config group `experiment`."""

    @staticmethod
    def scheme() -> str:
        return "basinlab-experiments"

    def load_config(self, config_path: str) -> ConfigResult:
        loaded = super().load_config(config_path.removeprefix("experiment/"))
        loaded.header["package"] = "_global_"  # a file without that header would set nothing
        if "question" not in loaded.config and (question := self._opening_question(config_path)):
            loaded.config["question"] = question.replace("${", r"\${")
        return loaded

    def _opening_question(self, config_path: str) -> str | None:
        """Returns the comment that opens a study's file, up to a line that ends in a question mark."""
        file = Path(self.path, config_path.removeprefix("experiment/").removesuffix(".yaml") + ".yaml")
        found = _QUESTION.match(file.read_text("utf-8"))
        return found and " ".join(line.lstrip("#").strip() for line in found[1].splitlines())

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment")

    def is_config(self, config_path: str) -> bool:
        group, _, name = config_path.partition("/")
        return group == "experiment" and super().is_config(name)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path == "experiment" and results_filter != ObjectType.GROUP:
            return sorted(file.stem for file in Path(self.path).glob("*.yaml"))
        return ["experiment"] if not config_path and results_filter != ObjectType.CONFIG else []


def search_path(config_dir: str | os.PathLike[str] | None, experiments: Path | None) -> ConfigSearchPath:
    """Returns Hydra's search path, given the user's config folder and any other folder of experiments."""
    path, built_in = create_config_search_path(str(HOME / "conf")), SearchPathQuery(provider="main")
    SourcesRegistry.instance().register(ExperimentSource)
    folders = [experiments] if experiments else []
    if config_dir is not None:
        own = Path(config_dir).expanduser().resolve()
        if not own.is_dir():
            raise InputError(f"the config folder {config_dir} does not exist")
        folders += [own / "experiment", own / "experiments"]
    for folder in (*folders, HOME / "experiments"):
        path.prepend("experiments", f"{ExperimentSource.scheme()}://{folder.resolve()}", built_in)
    if config_dir is not None:
        path.prepend("command-line", f"file://{own}", built_in)
    return path
