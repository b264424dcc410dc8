"""`--config`: a TOML file whose keys are a command's long options."""

import tomllib
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import typer

# By an option's type: its description for error messages, and the TOML types that it accepts.
_KINDS: dict[type, tuple[str, tuple[type, ...]]] = {
    list: ("a list of strings", (list,)),
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    str: ("a string", (str,)),
    Path: ("a string", (str,)),
}


def load(context: typer.Context, path: Path | None) -> Path | None:
    """Makes the file's values the defaults, so that the command line overrides them."""
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = (
            error.strerror if isinstance(error, OSError) else f"it is not TOML in UTF-8: {error}"
        )
        raise typer.BadParameter(f"{path}: {reason}") from None

    names = {max(each.opts, key=len).lstrip("-"): str(each.name) for each in context.command.params}
    del names["config"]
    hints, defaults = get_type_hints(context.command.callback), {}
    for key, value in settings.items():
        if not (name := names.get(key.replace("_", "-"))):
            known = ", ".join(names)
            raise typer.BadParameter(f"{path}: unknown key {key!r:.40}; choose from {known}")
        hint = hints[name]
        kind = next(each for each in (get_origin(hint), hint, *get_args(hint)) if each in _KINDS)
        expected, types = _KINDS[kind]
        if type(value) not in types or (kind is list and not all(type(v) is str for v in value)):
            # The message leaves out the value, which may be a password.
            raise typer.BadParameter(f"{path}: {key} must be {expected}")
        # Paths are relative to the file, since a service seldom runs in the file's folder.
        defaults[name] = str(path.parent / Path(value).expanduser()) if kind is Path else value
    context.default_map = defaults
    return path
