"""The `equihash` command."""

import sys
from typing import Annotated

import typer

from .._version import __version__
from .bench import bench
from .chains import chains
from .devices import devices
from .follow import follow
from .genesis import genesis
from .grind import grind
from .mine import MineCommand, mine
from .options import with_groups
from .output import Status, fail_on_output, guarded, replace_closed_streams
from .params import params
from .plain_help import PlainHelp
from .solve import solve
from .tune import tune
from .vectors import vectors
from .verify import verify

app = typer.Typer(
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    solve,
    verify,
    follow,
    vectors,
    devices,
    bench,
    tune,
    chains,
    params,
    genesis,
    mine,
    grind,
)
for command in _COMMANDS:
    app.command(cls=MineCommand if command is mine else PlainHelp)(guarded(with_groups(command)))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"equihash {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Solve and verify Equihash, the proof of work of Zcash and other chains."""


def main() -> None:
    replace_closed_streams()
    try:
        try:
            # Typer's expansion would change the $, % and * in a password. We expand only files.
            app(prog_name="equihash", windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:  # while the options are set up; a command handles its own
        sys.exit(Status.INTERRUPTED)
    except OSError as error:  # from --help or --version; a command handles its own
        sys.exit(fail_on_output(error))
