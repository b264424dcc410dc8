"""Help that shows a command's arguments without their Python types or ranges."""

import re
from typing import Any

from typer.core import TyperCommand


class PlainHelp(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = ((_name(each), each.required) for each in self.params if _is_argument(each))
        return ["[OPTIONS]", *(name if needed else f"[{name}]" for name, needed in names)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for each in self.get_params(ctx):
            if record := plain_record(each, ctx):
                sections["Arguments" if _is_argument(each) else "Options"].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def plain_record(parameter: Any, ctx: Any) -> tuple[str, str] | None:
    """The usage line shows which arguments are required, and a value out of range gets an error."""
    if not (record := parameter.get_help_record(ctx)):
        return None
    name, text = record
    text = re.sub(r"  \[x>=[0-9.]+\]|; x>=[0-9.]+", "", text)
    if _is_argument(parameter):
        return _name(parameter), text.removesuffix("[required]").rstrip()
    return name, text


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _name(argument: Any) -> str:
    return str(argument.metavar).strip("[]")
