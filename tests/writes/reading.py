"""A write to the shop, the read that must see it, and the warning if it cannot."""

NORTH = "SELECT sum FROM revenue WHERE region = 'north'"
ADD = "UPDATE orders SET amount = amount + 1 WHERE id = 1"


def warnings(streams):
    return [notice for notice in streams.notices if "may lack" in notice]


def warns(streams, sql):
    """Whether a statement was held for a table that could not catch up."""
    streams.notices.clear()
    streams.run(sql)
    return bool(warnings(streams))
