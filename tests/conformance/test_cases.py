"""Every case in cases/, in four ways. The cases share a database, as a user's tables would."""

import pytest

from harness.sandbox import revive, running_proxy

from .casefile import CASE_FILES, read_cases
from .checker import run_case
from .recorded import recorded_plans

CASES = read_cases(CASE_FILES)
PLANS = recorded_plans()


@pytest.fixture(scope="module")
def shared_proxy(postgres):
    database = postgres.create_database()
    with running_proxy(database) as proxy:
        yield proxy
    database.drop()


@pytest.fixture(params=CASES)
def name(request):
    return request.param


@pytest.fixture
def case(name, postgres, shared_proxy):
    case = CASES[name]
    if case.server > postgres.version:
        pytest.skip(f"needs PostgreSQL {case.server}")
    yield case
    assert not revive(shared_proxy), f"the proxy died:\n{shared_proxy.log()}"


def test_follows_each_step_written_through_the_proxy(case, shared_proxy):
    run_case(case, shared_proxy, writes_to=shared_proxy, at_once=False)


def test_follows_all_steps_written_around_the_proxy_by_its_plan(name, case, shared_proxy):
    result = run_case(case, shared_proxy, writes_to=shared_proxy.database, at_once=True)
    assert result.plan == PLANS.get(name, []), "if it is as good: tests/conformance/run --record"


def test_is_immediate_without_the_proxy(case, shared_proxy):
    run_case(case, shared_proxy, writes_to=shared_proxy.database, at_once=False, mode="immediate")


def test_is_captured_by_the_proxy(case, shared_proxy):
    run_case(case, shared_proxy, writes_to=shared_proxy, at_once=False, capture="proxy")
