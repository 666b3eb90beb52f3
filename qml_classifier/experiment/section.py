"""What all sections of a config share."""

from typing import Any

from pydantic import BaseModel, model_validator

from qml_classifier._checks import choice


class Section(BaseModel):
    """Refuses an unknown key with the nearest known one. A bare word stands for `{name: word}`."""

    @classmethod
    def _keys(cls, settings: dict[str, Any]) -> list[str]:
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, settings: Any) -> Any:
        if settings is None or isinstance(settings, str):
            settings = {} if settings is None else {"name": settings}
        if isinstance(settings, dict):
            keys = cls._keys(settings)
            for key in settings:
                choice("key", key, keys)
        return settings
