"""What a refresh costs when an old snapshot keeps the dead rows of all earlier ones."""

from display import progress
from interfaces.report import print_titles, report, short_rounds
from interfaces.sites import SMALL, open_site
from options import Options
from targets import Scorecard

TOTAL = "SELECT sum(n) FROM watched"


def run(options: Options, _: Scorecard) -> None:
    # A snapshot holds back the removal of rows only in its own database.
    with (options.server({}) as server, open_site(server, SMALL, "manual") as held,
          open_site(server, SMALL, "manual") as free):
        held.direct.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = held.direct.execute(TOTAL).fetchall()
        measures = [held.refresh_time, free.refresh_time]
        print_titles("A refresh of one row, in ms", "A snapshot is held", "None is")
        report("At first", measures, short_rounds(options))
        for number in range(options.refreshes):
            progress(f"refresh {number + 1} of {options.refreshes}")
            for site in (held, free):
                site.write()
                site.refresh()
        report(f"After {options.refreshes:,} refreshes", measures, short_rounds(options))
        assert held.direct.execute(TOTAL).fetchall() == before, "the snapshot was not held"
