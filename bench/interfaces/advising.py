"""The command `freshet advise`, against one refresh of the views that it examines."""

from harness import Database, Postgres, run_program
from interfaces.report import print_titles, report
from interfaces.sites import SMALL
from options import Options
from paired import timed
from pipeline_cost import SOURCE
from round_cost import QUERY

VIEWS = (3, 30)


def advise(database: Database, views: int) -> None:
    result = run_program("advise", "--upstream", database.dsn("service"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Mode: differential") == views, "a view is missing from the advice"


def run(server: Postgres, options: Options) -> None:
    print_titles("Materialized views, in s", "`freshet advise`", "Refreshing each once")
    for views in VIEWS:
        database = server.create_database()
        owner = database.connect()
        owner.execute(f"{SOURCE.format('source', SMALL.rows)}; ANALYZE source")
        for number in range(views):
            owner.execute(f"CREATE MATERIALIZED VIEW view{number} AS {QUERY.format(number)}")
        refreshes = ";".join(f"REFRESH MATERIALIZED VIEW view{number}" for number in range(views))
        report(f"{views} views", [lambda: timed(lambda: advise(database, views)),
                                  lambda: timed(lambda: owner.execute(refreshes))],
               options.rounds, scale=1, style=".3f")
        database.drop()
