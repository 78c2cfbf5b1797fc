"""Flags that several commands share, declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as flags, and hand the command the filled dataclass."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, type] = {}
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flags += inspect.signature(parameter.annotation, eval_str=True).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def grouped(**given: Any) -> None:
        filled = {
            name: group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group) if field.init})
            for name, group in groups.items()
        }
        command(**given, **filled)

    grouped.__signature__ = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])  # type: ignore[attr-defined]
    grouped.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return grouped
