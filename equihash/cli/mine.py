"""`equihash mine`."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ..errors import InputError
from . import config as config_file
from . import lolminer, options
from .output import Status
from .plain_help import PlainHelp, plain_record

_SECTIONS = {
    "Pools and nodes": "user worker password cookie timeout ca_file allow_redirect",
    "The chain": "chain params personalization height",
    "Devices": "device threads memory max_temperature",
    "Output": "as_json log_file metrics",
    "When to stop": "shares blocks",
}
_PARAMS_HELP = "Equihash parameters, such as 144,5.  [default: the pool's or the node's]"


class MineCommand(PlainHelp):
    """Takes lolMiner's options too, and shows the help in sections."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        takers = (each for each in self.params if not getattr(each, "is_flag", True))
        try:
            own, tables = lolminer.own_arguments(args, [name for t in takers for name in t.opts])
        except InputError as error:
            ctx.fail(str(error))
        ctx.meta["line"] = tables
        return super().parse_args(ctx, [*own, "--", *(table["url"] for table in tables)])

    def format_options(self, ctx: Any, formatter: Any) -> None:
        every = self.get_params(ctx)
        records = {each.name: record for each in every if (record := plain_record(each, ctx))}
        records["params"] = records["params"][0], _PARAMS_HELP
        sections = {"Arguments": "urls", **_SECTIONS}
        for title, names in [*sections.items(), ("Other options", None)]:
            with formatter.section(title):
                formatter.write_dl(
                    [records.pop(name) for name in (names or "").split() or [*records]]
                )
        with formatter.section("As in lolMiner"):
            formatter.write_dl(lolminer.HELP)


def mine(
    context: Context,
    urls: Annotated[
        list[str],
        Argument(
            metavar="URL...",
            help="stratum+tcp://HOST:PORT, stratum+ssl://, or a node's http://. Later ones are "
            "fallbacks, and each may have its own USER:PASSWORD@.",
        ),
    ],
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            is_eager=True,
            callback=config_file.load,
            help="A TOML file of these options, and the urls.",
        ),
    ] = None,
    user: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Your login at a pool, such as ADDRESS.rig1, or a node's RPC user."
        ),
    ] = None,
    worker: Annotated[
        str | None, Option(metavar="NAME", help="Log in to each pool as USER.NAME.")
    ] = None,
    password: options.PasswordOption = None,
    cookie: options.CookieOption = None,
    shares: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop once N shares or blocks are accepted.")
    ] = None,
    blocks: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Stop once N blocks are accepted, counting any that an earlier run left unsent.",
        ),
    ] = None,
    timeout: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How long a server may be silent.")
    ] = 180,
    ca_file: options.CaFileOption = None,
    allow_redirect: Annotated[
        bool,
        Option(
            "--allow-redirect",
            help="Follow a pool's redirect to another host, without the password.",
        ),
    ] = False,
    metrics: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Serve Prometheus metrics there, and JSON at /status."),
    ] = None,
    log_file: Annotated[
        Path | None, Option(metavar="FILE", help="Also append the log to this file.")
    ] = None,
    max_temperature: Annotated[
        float | None,
        Option(metavar="C", help="Pause a card above this; 0 is no limit.  [default: 90]"),
    ] = None,
    *,
    puzzle: options.Puzzle,
    device: Annotated[
        str | None,
        Option(
            metavar="D",
            help="What to mine on: auto for the best device, cpu, all, GPUs such as 0,1, or ids "
            "from `equihash devices`.  "
            "[default: every discrete GPU]",
        ),
    ] = None,
    devices: Annotated[str | None, Option(hidden=True)] = None,
    threads: options.ThreadsOption = None,
    memory: options.MemoryOption = None,
    as_json: options.JsonOption = False,
) -> Status:
    """Mine to a Stratum pool, or straight to a node.

    Without --chain or --params, the miner learns the parameters from the pool's jobs or the node's
    newest block. If neither tells, it uses Zcash's. If you give only --params, or add
    --personalization auto, it still learns the personalisation.

    \b
    Examples:
      equihash mine http://127.0.0.1:18232 --blocks 1
      equihash mine stratum+ssl://pool.example:3443 --user ADDRESS.rig1
      equihash mine me@pool.example:3333 me@other.example:3333 --chain ycash
      equihash mine --config rig.toml
    """
    # Other commands need not wait for these to load.
    from ..mining import Miner, Node, Pool
    from ..remote.login import NODE_SCHEMES, POOL_SCHEMES, Login
    from . import mining_run
    from .logins import read_logins, tables_of

    def source(login: Login, table: config_file.Table) -> Pool | Node:
        """A URL whose table names a chain or parameters takes none from elsewhere."""
        own = {field.name: table[field.name] for field in fields(puzzle) if field.name in table}
        named = options.Puzzle(**own) if own else puzzle
        is_auto = (named.personalization or "").lower() == "auto"
        named = replace(named, personalization=None) if is_auto else named
        follows = (named.personalization, named.chain) == (None, None)
        if rules := named.rules:
            rules.refuse_other_header("mine it")
        shared: dict[str, Any] = {"chain": rules, "timeout": timeout, "ca_file": ca_file}
        if not login.is_node:
            shared |= {
                "follow_personalization": follows or is_auto,
                "allow_redirect": allow_redirect,
            }
            return Pool(login, params=named.chosen() if named.is_given else None, **shared)
        if rules and rules.other_template:
            raise InputError(rules.other_template)
        params = None if named == options.Puzzle(chain=named.chain) else named.chosen()
        return Node(login, params=params, follow_personalization=follows, **shared)

    def make_miner() -> Miner:
        listed = tables_of(context)
        logins = read_logins(context, listed, POOL_SCHEMES + NODE_SCHEMES)
        if worker:
            logins = [lolminer.with_worker(login, worker) for login in logins]
        nodes = [login.is_node for login in logins]
        if all(nodes) and (shares or allow_redirect):
            raise InputError("--shares and --allow-redirect are for a pool; a node takes --blocks")
        if not any(nodes) and (blocks or cookie):
            raise InputError("--blocks and a cookie are for a node; a pool takes --shares")
        if shares and blocks:
            raise InputError("give --shares or --blocks; either one counts all that is accepted")
        if max_temperature and not 20 <= max_temperature <= 120:
            raise InputError("--max-temperature takes 20 to 120 degrees, or 0 for no limit")
        return Miner(
            list(map(source, logins, listed)),
            memory=options.parse_memory(memory),
            device=device if devices is None else lolminer.own_devices(devices),
            threads=threads,
            max_temperature=max_temperature,
        )

    return mining_run.run(make_miner, shares or blocks, as_json, log_file, metrics)
