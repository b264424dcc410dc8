"""Starts the `equihash` command.

It stands outside the package, since Ctrl-C must be handled before the package's slow imports, and
importing the package must install no handler.
"""

import os
import signal


def main() -> None:
    # An import may turn a `KeyboardInterrupt` into an error of its own, or swallow it.
    earlier = signal.getsignal(signal.SIGINT)
    if earlier != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from equihash import cli

    signal.signal(signal.SIGINT, earlier)
    cli.main()
