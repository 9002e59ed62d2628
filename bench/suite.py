"""Runs sections of the benchmark. The first argument is the command's name. See docs/testing.md."""

import sys

import psycopg

from command_line import parse
from display import print_line, print_paragraph, progress
from options import Options
from refreshes import chart
from sections import SECTIONS
from targets import Scorecard

TARGETED = ("rows", "changed", "scale", "mode")  # the targets assume these options' defaults


def main(command: str, *arguments: str) -> int:
    names, options = parse(command, list(arguments))
    card = Scorecard()
    print_line(f"# {' '.join([f'bench/{command}', *arguments])}")
    for place, name in enumerate(names, 1):
        progress.section, progress.item = f"[{place}/{len(names)}] {name}", ""
        print_paragraph(f"## {SECTIONS[name].title}")
        try:
            SECTIONS[name].run(options, card)
        except (AssertionError, psycopg.Error) as error:
            card.failures.append(f"{name}: {error!r}")
            print_paragraph(f"FAILED: {error!r}")
    if card.laps:
        chart.draw_peers(card.laps, options.peers_chart)
        print_paragraph(f"![Freshet beside its peers]({options.peers_chart})")
    card.print()
    unusual = [name for name in TARGETED if getattr(options, name) != getattr(Options, name)]
    if unusual and card.rows:
        print_paragraph("The targets assume " + ", ".join(
            f"`--{name} {getattr(Options, name)}`" for name in unusual) + ", unlike this run.")
    return 1 if card.failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
