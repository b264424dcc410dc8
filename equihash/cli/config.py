"""`--config`: a TOML file whose keys are a command's long options."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args, get_type_hints

import typer

from .options import is_chain_file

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

    shown = (each for each in context.command.params if not getattr(each, "hidden", False))
    names = {max(each.opts, key=len).lstrip("-"): str(each.name) for each in shown}
    del names["config"]
    tables = [{"url": url} if type(url) is str else url for url in _urls(settings)]
    if not all(type(table) is dict and "url" in table for table in tables):
        raise typer.BadParameter(f"{path}: each of urls must be a string, or a table with a url")
    if type(device := settings.get("device")) in (list, int):
        settings["device"] = ",".join(map(str, device if type(device) is list else [device]))

    hints = get_type_hints(context.command.callback) | {"url": str}
    own_names = {name: name for name in _OWN_KEYS}
    context.meta[__name__] = tables = [_checked(each, own_names, hints, path) for each in tables]
    urls = {"urls": [table["url"] for table in tables]} if tables else {}
    context.default_map = _checked(settings, names, hints, path) | urls
    return path


def tables_of(context: typer.Context, urls: Sequence[str]) -> list[Table]:
    """Each URL's own options. There are none if the command line replaced the file's URLs."""
    tables: list[Table] = context.meta.get(__name__, [])
    are_the_files = [table["url"] for table in tables] == list(urls)
    return tables if are_the_files else [{"url": url} for url in urls]


def listed_urls(context: typer.Context) -> list[tuple[str, Table]]:
    """Each of the file's URLs with its own options, whether or not they were replaced."""
    return each_url(context.meta.get(__name__, []))


def each_url(tables: Sequence[Table]) -> list[tuple[str, Table]]:
    """With its table, in which several may be joined by commas."""
    from ..remote.address import split_urls  # other commands need not wait for it to load

    return [(url, table) for table in tables for url in split_urls(table["url"])]


def _urls(settings: Table) -> list[Any]:
    """Takes them out of the settings, where `url` and `urls` may each hold one or several."""
    values = (settings.pop(key) for key in ("url", "urls") if key in settings)
    return [url for value in values for url in (value if type(value) is list else [value])]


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
