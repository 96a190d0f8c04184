"""The arguments of every command."""

import argparse
import math
import re
from importlib.metadata import version
from pathlib import Path

from recstress.scenario.log_options import FIELDS, KIND_NAMES, Reading, check_encoding
from recstress_targets.algorithms import ALGORITHMS

MASTER_PORT = 5557
_STATUSES = "Exit status: 0 pass, 1 a gate failed, 2 bad input or nothing to test, 3 inconclusive or incomplete."


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _margin(text: str) -> float:
    """It may be 0, as in a scenario."""
    return 0.0 if re.fullmatch(r"0+\.?0*", text) else _positive(text)


def _share(text: str) -> float:
    share = _positive(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if share > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is more than all; write a share such as 0.95 or 95%")
    return share


def _whole(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text[:9]) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1,000")
    return int(text)


def _column(text: str) -> tuple[str, str]:
    field, _, name = text.partition("=")
    if field.strip().lower() not in FIELDS or not name:
        raise argparse.ArgumentTypeError(f"write FIELD=NAME, where FIELD is one of: {', '.join(FIELDS)}")
    return field.strip().lower(), name


def _kind(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")
    if kind.strip().lower() not in KIND_NAMES or not equals:
        raise argparse.ArgumentTypeError(f"write NAME=KIND, where KIND is one of: {', '.join(KIND_NAMES)}")
    return name, kind.strip().lower()


def _encoding(text: str) -> str:
    try:
        return check_encoding(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([^\[\]]+)\]|([^\[\]:]+))(?::(\d{0,5}))?", text)
    if found:
        in_brackets, bare, digits = found.groups()
        port = int(digits or MASTER_PORT)
        if 0 < port < 65536:
            return in_brackets or bare, port
    raise argparse.ArgumentTypeError("write HOST or HOST:PORT, with an IPv6 address in brackets, as in [::1]:5557")


def _metrics(text: str) -> tuple[str, int]:
    if not re.search(r"(^|:)\d+$", text):
        raise argparse.ArgumentTypeError("write PORT or HOST:PORT, as in 9464 or 0.0.0.0:9464")
    port = text.lstrip(":")
    return _address(f"127.0.0.1:{port}" if port.isdecimal() else text)


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = map(str.strip, text.partition("="))
    if not equals or not 0 < len(key) <= 40 or len(value) > 200 or not text.isprintable():
        raise argparse.ArgumentTypeError("write KEY=VALUE, as in commit=3f2a1c, with up to 40 and 200 characters")
    return key, value


def _add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", type=_encoding, default=Reading.encoding, metavar="E", help="such as cp1252 (default: utf-8)"
    )


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="FIELD=NAME|POSITION",
        help=f"a log's column for one of: {', '.join(FIELDS)}; for an access log, a path such as item=/p/{{item}}",
    )
    parser.add_argument(
        "--kind",
        type=_kind,
        action="append",
        default=[],
        metavar="NAME=KIND",
        help=f"what a log's own kind of event is: {', '.join(KIND_NAMES)}",
    )
    _add_encoding(parser)


def given_reading(given: argparse.Namespace) -> Reading:
    return Reading(dict(given.column), dict(given.kind), given.encoding)


def _add_scenario(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument
    add(
        "scenario",
        nargs="?",
        default=default,
        metavar="SCENARIO",
        help=f"a file or a built-in's name (default: {default})",
    )
    add(
        "--target",
        action="append",
        default=[],
        metavar="[NAME=]URL|ALGORITHM",
        help="may be repeated; default: the scenario's",
    )
    add("--seed", type=int, metavar="N")
    add("--rate", type=_positive, metavar="R", help="messages a second")
    add("--duration", metavar="D", help="such as 30s or 5m")
    add("--replay", metavar="LOG", help="send a log's messages in place of simulated ones")
    add("--speed", type=_positive, metavar="X", help="replay this many times as fast")
    _add_reading(parser)


def _add_load(parser: argparse.ArgumentParser, default: str) -> None:
    _add_scenario(parser, default)
    _add_out(parser)
    parser.add_argument(
        "--workers", type=int, metavar="N", help="Locust workers on this machine (default: 1, or 0 with remote ones)"
    )
    parser.set_defaults(remote_workers=0, listen=None)


def _add_out(parser: argparse.ArgumentParser, default: str = "a new one under results/runs") -> None:
    parser.add_argument("--out", metavar="DIR", help=f"the folder for the results (default: {default})")


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="recstress", description="Load testing and fault injection for recommender systems.", epilog=_STATUSES
    )
    top.add_argument("--version", action="version", version=f"recstress {version('recstress')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(module: str, name: str, purpose: str) -> argparse.ArgumentParser:
        """The function of that name in `recstress.cli.MODULE` carries it out, and is imported only then."""
        sub = commands.add_parser(
            name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".", epilog=_STATUSES
        )
        sub.set_defaults(module=module)
        return sub

    sub = command("runs", "run", "run a scenario and give a verdict")
    _add_load(sub, "smoke")
    sub.add_argument(
        "--remote-workers", type=int, default=0, metavar="N", help="wait for this many workers on other hosts"
    )
    sub.add_argument(
        "--listen", type=_address, metavar="HOST[:PORT]", help="for remote workers (default: 127.0.0.1:5557)"
    )
    sub.add_argument("--metrics", type=_metrics, metavar="[HOST:]PORT", help="serve live figures for Prometheus")
    sub.add_argument(
        "--tag", type=_tag, action="append", default=[], metavar="KEY=VALUE", help="to show in `trend`; may be repeated"
    )
    _add_scenario(command("runs", "check", "send one message of each kind, and show the exchange"), "smoke")
    command("runs", "report", "make a run's reports again from its records").add_argument("run", metavar="RUN")

    sub = command("results", "export", "write a run's records, replies or traffic to a file")
    sub.add_argument("run", metavar="RUN")
    formats = sub.add_mutually_exclusive_group(required=True)
    formats.add_argument("--csv", type=Path, metavar="FILE", help="every record")
    formats.add_argument("--predictions", type=Path, metavar="FILE", help="a target's replies, for `recstress score`")
    formats.add_argument("--log", type=Path, metavar="FILE", help="the simulated traffic, for --replay")
    sub.add_argument("--target", metavar="NAME", help="whose predictions")

    sub = command("results", "compare", "set targets or runs side by side, and gate on regressions")
    sub.add_argument("runs", nargs="+", metavar="RUN", help="of several, the first is the baseline")
    sub.add_argument("--baseline", metavar="RUN|TARGET", help="a run folder, or a target of the first run")
    sub.add_argument(
        "--target", action="append", default=[], metavar="[RUN/]NAME", help="judge only this one; may be repeated"
    )
    for option, unit, meaning in (
        ("--error-margin", "POINTS", "of error rate that matter (default: 0.5)"),
        ("--latency-margin", "MS", "that matter, if also 10%% (default: 10)"),
        ("--ctr-margin", "PERCENT", "of expected CTR that matter (default: 5)"),
        ("--lists-margin", "PERCENT", "of hits or personalisation that matter (default: 20)"),
        ("--change-margin", "PERCENT", "of users whose lists may become common or short, or lose items (default: 3)"),
    ):
        sub.add_argument(option, type=_margin, metavar=unit, help=meaning)
    sub.add_argument(
        "--least-overlap", type=_share, metavar="SHARE", help="with the baseline's lists, by rank, such as 0.95 or 95%%"
    )
    _add_out(sub)
    _add_json(sub)

    sub = command("results", "trend", "show many runs over time, and the run at which a measure changed")
    sub.add_argument("runs", nargs="+", metavar="RUN", help="in any order")
    _add_out(sub)
    _add_json(sub)

    sub = command("studies", "capacity", "find the highest rate that passes the gates")
    _add_load(sub, "capacity")
    sub.add_argument("--max-rate", type=_positive, default=100_000, metavar="R", help="try no more (default: 100000)")

    sub = command("studies", "sweep", "vary a fault or the rate, and show the errors and the cost at each level")
    _add_load(sub, "smoke")
    sub.add_argument("--vary", required=True, metavar="rate|FAULT[.KEY]", help="such as latency, reset.share or rate")
    sub.add_argument("--values", required=True, nargs="+", metavar="LEVEL", help="such as 0ms,50ms,100ms")

    _add_load(
        command("studies", "explore", "try faults on each service, and map what the target can take"), "scenario.toml"
    )

    sub = command("results", "score", "score a predictions file against a log")
    sub.add_argument("predictions", type=Path, metavar="PREDICTIONS")
    sub.add_argument("--log", type=Path, required=True, metavar="LOG")
    sub.add_argument("--slots", type=_whole, default=6, metavar="N", help="items of a list that count (default: 6)")
    sub.add_argument("--window", default="5m", metavar="D", help="in which a view is a hit (default: 5m)")
    sub.add_argument("--deadline", default="100ms", metavar="D", help="for the score in time (default: 100ms)")
    _add_reading(sub)
    _add_json(sub)

    sub = command("results", "ctr", "test a live experiment's counts")
    sub.add_argument(
        "counts", type=Path, metavar="COUNTS.csv", help="system, requests, clicks; optionally day and period"
    )
    sub.add_argument("--baseline", required=True, metavar="NAME")
    sub.add_argument(
        "--twins", nargs=2, action="append", default=[], metavar="NAME", help="two instances of one algorithm"
    )
    _add_encoding(sub)
    _add_out(sub, "none are kept")
    _add_json(sub)

    sub = command("studies", "paper", "reproduce the paper's tables and figures")
    sub.add_argument("--full", action="store_true", help="at the paper's volume")
    _add_out(sub)

    sub = command("init", "init", "write a starter scenario")
    sub.add_argument(
        "file", nargs="?", type=Path, default=Path("scenario.toml"), metavar="FILE", help="default: scenario.toml"
    )
    origins = sub.add_mutually_exclusive_group()
    origins.add_argument(
        "--from",
        dest="log",
        type=Path,
        metavar="LOG",
        help="take the traffic from a log of views, or the calls too from recorded requests",
    )
    origins.add_argument(
        "--from-curl",
        metavar="COMMAND",
        help="describe a target from a curl command, a file with one, or - to paste it",
    )
    origins.add_argument("--like", metavar="BUILT-IN", help="copy a built-in scenario")
    _add_reading(sub)
    sub = command(
        "inspection", "inspect", "show how a log is read: its columns, counts and kinds, and what is left out"
    )
    sub.add_argument("log", type=Path, metavar="LOG", help="a file or a folder")
    _add_reading(sub)
    _add_json(sub)
    command("installation", "scenarios", "list the built-in scenarios")
    command("installation", "doctor", "check this machine, and get Toxiproxy ahead of time")

    sub = command("servers", "serve", "start a reference recommender on loopback")
    sub.add_argument("algorithm", type=str.lower, choices=ALGORITHMS, metavar="ALGORITHM", help=" | ".join(ALGORITHMS))
    sub.add_argument("--port", type=int, default=8081, metavar="P", help="default: 8081; 0 takes a free one")
    sub = command("servers", "link", "keep the links to a scenario's services open between runs")
    sub.add_argument("scenario", metavar="SCENARIO")
    sub = command("servers", "worker", "work for a run on another host")
    sub.add_argument("master", type=_address, metavar="HOST[:PORT]")
    return top
