"""Everything private that basinlab takes from Hydra. Check this file first when Hydra is upgraded."""

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.grammar import grammar_functions
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import _locate as locate
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.types import Override

__all__ = [
    "Callbacks",
    "ConfigLoaderImpl",
    "FileConfigSource",
    "Hydra",
    "SourcesRegistry",
    "apply_overrides",
    "create_config_search_path",
    "grammar_functions",
    "locate",
    "overrides_and_repository",
    "value_as_text",
]

apply_overrides = ConfigLoaderImpl._apply_overrides_to_config
overrides_and_repository = ConfigLoaderImpl._parse_overrides_and_create_caching_repo
value_as_text = Override._get_value_element_as_str
