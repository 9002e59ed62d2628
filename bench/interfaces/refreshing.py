"""The function freshet.refresh() and a read that waits, each against REFRESH STREAM TABLE."""

from collections import Counter

from display import print_paragraph
from harness import Postgres
from interfaces.report import print_titles, report, short_rounds
from interfaces.sites import Site, open_site, sizes
from options import Options
from paired import timed
from pipeline_cost import light_load

WRITE_RATE = 500  # a second, so that most refreshes overlap a commit
FUNCTION = "SELECT freshet.refresh('watched')"
ISOLATIONS = ("READ COMMITTED", "REPEATABLE READ")


def compare_function(site: Site, label: str, rounds: int) -> Counter[str]:
    """Returns how often the function took each action."""
    actions: Counter[str] = Counter()

    def call() -> float:
        taken = site.refresh_time(lambda: site.direct.execute(FUNCTION))
        ((action,),) = site.direct.execute("SELECT last_action FROM freshet.stream_tables")
        actions[action] += 1
        return taken

    report(label, [call, site.refresh_time], rounds)
    return actions


def run_function(server: Postgres, options: Options) -> None:
    print_titles(f"Among {WRITE_RATE} other writes a second, in ms", "`freshet.refresh()`",
                 "`REFRESH STREAM TABLE`")
    notes = []
    for size in sizes(options):
        with (open_site(server, size, "manual") as site,
              light_load(site.proxy, most_seconds=120 + options.samples, rate=WRITE_RATE)):
            for isolation in ISOLATIONS:
                site.direct.execute(f"SET default_transaction_isolation = '{isolation}'")
                label = f"{isolation}, {size}"
                actions = compare_function(site, label, short_rounds(options))
                if actions["full"]:
                    notes.append(f"- {label}: the function recomputed in {actions['full']}"
                                 f" of {actions.total()} calls.")
    if notes:
        print_paragraph("\n".join(notes))


def write_and_read(site: Site, explicit: bool) -> float:
    site.rest()
    steps = [site.write, site.refresh, site.read] if explicit else [site.write, site.read]
    return sum(map(timed, steps))


def run_waiting_read(server: Postgres, options: Options) -> None:
    print_titles("A write and its read, in ms", "The read waits", "`REFRESH` between them")
    for size in sizes(options):
        with (open_site(server, size, "continuous") as live,
              open_site(server, size, "manual") as manual):
            report(str(size), [lambda: write_and_read(live, explicit=False),
                               lambda: write_and_read(manual, explicit=True)],
                   short_rounds(options))
