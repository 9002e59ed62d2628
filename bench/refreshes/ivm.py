"""A write and a refresh, against the same write under pg_ivm, which maintains its views at once."""

from display import print_header, print_paragraph, print_row
from harness import Database
from options import Options
from paired import paired_ratio
from targets import FASTER, Scorecard

from .contenders import Immv, StreamTable
from .measure import case, measure, milliseconds
from .shapes import SHAPES
from .workloads import SETTINGS, Site, open_site

LARGER = 100  # the second change is this many times the small one
MEASURE = "Write plus refresh, speed-up over pg_ivm"


def install(database: Database) -> bool:
    """False if the server does not offer the extension."""
    with database.connect("postgres") as admin:
        if not admin.execute("SELECT FROM pg_available_extensions WHERE name = 'pg_ivm'").rowcount:
            return False
        admin.execute("CREATE EXTENSION pg_ivm")
        admin.execute(f"ALTER DATABASE {database.name} SET session_preload_libraries = pg_ivm")
        ((schema,),) = admin.execute(
            "SELECT pronamespace::regnamespace::text FROM pg_proc WHERE proname = 'create_immv'")
        admin.execute(f"GRANT USAGE ON SCHEMA {schema} TO app")
    return True


def _one_size(ours: Site, theirs: Site, options: Options, card: Scorecard, changed: int) -> None:
    names = options.chosen(SHAPES)
    figures, refused = {}, 0
    print_header(f"{changed:,} rows changed", "Write and refresh", "pg_ivm's write", "Speed-up")
    for name in names:
        with case(card, f"{name}, {changed:,} rows", name, names):
            view = Immv(theirs.shape(name, changed))
            if obstacle := view.obstacle():
                refused += 1
                print_row(name, "-", obstacle, "-")
                continue
            own, peer = measure([StreamTable(ours.shape(name, changed), options.mode), view],
                                options.rounds, with_write=True).values()
            figures[name] = paired_ratio(peer, own)
            print_row(name, milliseconds(own), milliseconds(peer), f"{figures[name]:.2f}×")
    card.each(f"{MEASURE} at {changed:,} rows", FASTER, figures, len(names) - refused)


def run(options: Options, card: Scorecard) -> None:
    # We commit twice where pg_ivm commits once, so flushes must count.
    with options.server({**SETTINGS, "fsync": "on"}) as server:
        if not install(database := server.create_database()):
            print_paragraph("Skipped: this server does not offer the pg_ivm extension.")
            return card.unmeasured(MEASURE, FASTER, "pg_ivm is not installed")
        with (open_site(server.create_database(), options) as ours,
              open_site(database, options) as theirs):
            print_paragraph(f"{options.rows:,} rows. Medians of {options.rounds} rounds,"
                            " in milliseconds.")
            for changed in (options.changed, options.changed * LARGER):
                _one_size(ours, theirs, options, card, changed)
