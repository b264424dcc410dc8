"""`--config`: a TOML file whose keys are a command's long options."""

import tomllib
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

from ..chain.chain import is_chain_file

Table = dict[str, Any]

# What one of the URLs may have of its own.
_OWN_KEYS = ("url", "user", "password", "cookie", "chain", "params", "personalization", "height")
# By an option's type: its description for error messages, and the TOML types that it accepts.
_KINDS: dict[type, tuple[str, tuple[type, ...]]] = {
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
    str: ("a string", (str,)),
    Path: ("a string", (str,)),
}


def load(context: typer.Context, path: Path | None) -> Path | None:
    """Makes the file's values the defaults, so that the command line overrides them.

    It leaves a table for each of the file's URLs in the context, for `read_logins`.
    """
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = (
            error.strerror if isinstance(error, OSError) else f"it is not TOML in UTF-8: {error}"
        )
        raise typer.BadParameter(f"{path}: {reason}") from None

    shown = (each for each in context.command.params if not getattr(each, "hidden", False))
    names = {max(each.opts, key=len).lstrip("-"): str(each.name) for each in shown}
    del names["config"]
    given = (settings.pop(key) for key in ("url", "urls") if key in settings)
    listed = (url for value in given for url in (value if type(value) is list else [value]))
    tables = [{"url": url} if type(url) is str else url for url in listed]
    if not all(type(table) is dict and "url" in table for table in tables):
        raise typer.BadParameter(f"{path}: each of urls must be a string, or a table with a url")
    if type(device := settings.get("device")) in (list, int):
        settings["device"] = ",".join(map(str, device if type(device) is list else [device]))

    hints = get_type_hints(context.command.callback) | {"url": str}
    own_names = {name: name for name in _OWN_KEYS}
    context.meta["file"] = tables = [_checked(each, own_names, hints, path) for each in tables]
    urls = {"urls": [table["url"] for table in tables]} if tables else {}
    context.default_map = _checked(settings, names, hints, path) | urls
    return path


def _checked(settings: Table, names: dict[str, str], hints: Table, path: Path) -> Table:
    values = {}
    for key, value in settings.items():
        if not (name := names.get(key.replace("_", "-"))):
            known = ", ".join(names)
            raise typer.BadParameter(f"{path}: unknown key {key!r:.40}; choose from {known}")
        kind = next(each for each in (hints[name], *get_args(hints[name])) if each in _KINDS)
        expected, types = _KINDS[kind]
        if type(value) not in types:
            # The message leaves out the value, which may be a password.
            raise typer.BadParameter(f"{path}: {key} must be {expected}")
        # Paths are relative to the file, since a service seldom runs in the file's folder.
        is_path = kind is Path or (name == "chain" and is_chain_file(value))
        values[name] = str(path.parent / Path(value).expanduser()) if is_path else value
    return values
