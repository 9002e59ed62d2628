"""Fixtures for the tests of what a read waits for."""

import contextlib

import pytest


@pytest.fixture
def live(shop):
    """A continuous table, in which the north has 12.5."""
    shop.create(options="")
    return shop


@pytest.fixture
def stall(database):
    """stall(name): a block during which the table cannot be refreshed."""
    @contextlib.contextmanager
    def hold(name="revenue"):
        with database.connect(autocommit=False) as holder:
            holder.execute(f'LOCK freshet_app."{name}$lock" IN EXCLUSIVE MODE')
            yield
    return hold
