"""Where Hydra looks for group and experiment files: the user's folders first, then the built-in ones."""

import os
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult

from basinlab.config.hydra_internals import FileConfigSource, SourcesRegistry, create_config_search_path
from basinlab.errors import InputError

_PACKAGE = Path(__file__).parents[1]
HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]  # in a wheel, or in a checkout


class ExperimentSource(FileConfigSource):
    """Shows a folder of files as the config group `experiment`."""

    @staticmethod
    def scheme() -> str:
        return "basinlab-experiments"

    def load_config(self, config_path: str) -> ConfigResult:
        loaded = super().load_config(config_path.removeprefix("experiment/"))
        loaded.header["package"] = "_global_"  # a file without that header would set nothing
        return loaded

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
