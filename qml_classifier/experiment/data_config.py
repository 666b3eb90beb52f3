"""The `data` section of a config: a named data set, or a user's table."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field
from sklearn.preprocessing import FunctionTransformer

from qml_classifier._checks import choice
from qml_classifier.circuits.features import FEATURE_MAPS
from qml_classifier.data import READING_OPTIONS
from qml_classifier.data.cells import as_list, match
from qml_classifier.data.named import dataset_name
from qml_classifier.experiment.section import Section
from qml_classifier.experiment.values import refuse_quoted_numbers

_File = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
_Names = Annotated[list[str], BeforeValidator(as_list), Field(default_factory=list)]


class FeatureMapConfig(Section):
    """One of `FEATURE_MAPS`, and its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str

    @classmethod
    def _keys(cls, settings: dict[str, Any]) -> list[str]:
        function = FEATURE_MAPS[choice("feature map", settings.get("name"), FEATURE_MAPS)]
        _, *arguments = inspect.signature(function).parameters.values()
        for argument in arguments:
            if argument.default is argument.empty and argument.name not in settings:
                raise ValueError(f"{settings['name']} needs `{argument.name}`.")
        refuse_quoted_numbers(settings["name"], settings)
        return ["name", *(argument.name for argument in arguments)]

    def transformer(self) -> FunctionTransformer:
        return FunctionTransformer(FEATURE_MAPS[self.name], kw_args=self.model_extra)


class _Data(Section):
    classes: Annotated[list[Any], Field(min_length=2)] | None = None
    test_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None

    def encoding_options(self) -> dict[str, Any]:
        """For `TableEncoder`."""
        return {}


class NamedData(_Data):
    name: Annotated[str, AfterValidator(dataset_name)]
    path: _File | None = None
    feature_maps: list[FeatureMapConfig] = Field(default_factory=list)

    @property
    def title(self) -> str:
        return self.name


class TableData(_Data):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    path: _File
    target: str
    relabel: dict[str, str] = Field(default_factory=dict)
    categorical: _Names
    numeric: _Names
    ignore: _Names
    missing: _Names
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: Annotated[int, Field(ge=0)] | None = None
    sheet: str | None = None

    @property
    def title(self) -> str:
        return self.path.name

    def encoding_options(self) -> dict[str, Any]:
        features = [name for name in self.categorical if match(name, [self.target]) is None]
        return self.model_dump(include={"numeric", "ignore", "missing"}) | {"categorical": features}

    def reading(self) -> dict[str, Any]:
        """For `open_sheet`."""
        return self.model_dump(include=set(READING_OPTIONS))


def data_section(settings: Any) -> NamedData | TableData:
    """A section with a `target`, or with a `path` and no `name`, is a table."""
    if isinstance(settings, _Data):
        return settings  # type: ignore[return-value]
    is_table = isinstance(settings, dict) and (
        "target" in settings or {"path", "name"} & {*settings} == {"path"}
    )
    return (TableData if is_table else NamedData).model_validate(settings)
