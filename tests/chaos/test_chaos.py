from .trial import run_trial


def test_tables_stay_exact_under_faults(start_postgres):
    tally = run_trial(start_postgres(), seed=1, faults=25, report=print)
    assert tally["commits"] > 200 and tally["reads"] > 50 and tally["differential checks"] > 50
