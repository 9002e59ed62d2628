"""Window functions."""

from . import datatypes as t
from . import expressions
from .choices import Choices
from .functions import AGGREGATES, ORDERED_AGGREGATES
from .scope import Scope, pick_column

ROW_FRAMES = (
    "", " ROWS UNBOUNDED PRECEDING", " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING",
    " ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")
PEER_FRAMES = (
    "", " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING", " GROUPS 1 PRECEDING",
    " GROUPS BETWEEN 1 FOLLOWING AND 2 FOLLOWING")
VALUE_FRAMES = (" RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING", " RANGE 2 PRECEDING")
EXCLUSIONS = {"": 6, " EXCLUDE CURRENT ROW": 1, " EXCLUDE GROUP": 1, " EXCLUDE TIES": 1}
NAVIGATION = ("lag({0})", "lead({0})", "lag({0}, 2, {0})", "first_value({0})", "last_value({0})",
              "nth_value({0}, 2)")
RANKINGS = {t.INT: ("rank()", "dense_rank()"), t.ROUNDED: ("percent_rank()", "cume_dist()")}


def partitioning(choices: Choices, scope: Scope) -> str:
    keys = [expressions.key(part, scope).sql for part in choices.many("partition key", 1, 2)]
    return f"PARTITION BY {', '.join(keys)} " if choices.chance("partitioned", 0.8) else ""


def _framed(choices: Choices, window: str, frames: tuple[str, ...]) -> str:
    frame = choices.pick("frame", frames)
    return f"({window}{frame}{choices.weighted('exclusion', EXCLUSIONS) if frame else ''})"


def _window_of_peers(choices: Choices, scope: Scope) -> str:
    """A window whose frames treat rows that tie alike."""
    window = partitioning(choices, scope)
    number = pick_column(choices, "number", scope.columns, [t.INT])
    if number and choices.chance("by value", 0.2):
        return _framed(choices, f"{window}ORDER BY {number}", VALUE_FRAMES)
    if keys := expressions.sort_keys(choices, scope, 0, 2):
        return _framed(choices, f"{window}ORDER BY {', '.join(keys)}", PEER_FRAMES)
    return f"({window.strip()})"


class Windows:
    """The windows of one SELECT.

    Functions that tell identical rows apart all share one window. With two, the way in which such
    rows pair their results would be open.
    """

    def __init__(self, choices: Choices, scope: Scope) -> None:
        self.choices = choices
        self.scope = scope.flat()
        self.ordered = ""
        self.named = choices.chance("named", 0.4)

    def clause(self) -> str:
        return f" WINDOW w AS {self.ordered}" if self.named and self.ordered else ""

    def _ordered_window(self) -> str:
        if not self.ordered:
            window = (f"{partitioning(self.choices, self.scope)}ORDER BY "
                      + expressions.total_order(self.choices, self.scope))
            self.ordered = _framed(self.choices, window, ROW_FRAMES)
        return "w" if self.named else self.ordered

    def call(self, choices: Choices, kind: t.Type) -> str:
        any_order = [*RANKINGS.get(kind, ()), *AGGREGATES.get(kind, ())]
        if any_order and not choices.chance("ordered", 0.5):
            template = choices.pick("window function", any_order)
            over = " OVER " + _window_of_peers(choices.part("window"), self.scope)
        else:
            templates = [*any_order, *ORDERED_AGGREGATES.get(kind, ())]
            if kind is t.INT:
                templates += ["row_number()"] * 5 + ["ntile(3)"]
            if kind is not t.ROUNDED:
                templates += [template.format(f"{{{kind}}}") for template in NAVIGATION]
            template = choices.pick("ordered function", templates)
            over = " OVER " + self._ordered_window()
        if template in (*AGGREGATES.get(kind, ()), *ORDERED_AGGREGATES.get(kind, ())):
            call = expressions.aggregate_call(choices, self.scope, template, suffix=over)
        else:
            call = expressions.fill(choices, self.scope, template, 1) + over
        if kind.canonical and choices.chance("in an expression", 0.2):
            other = expressions.expression(choices.part("other"), self.scope, kind, 0)
            return f"({call} - {other})" if kind is t.INT else f"coalesce({call}, {other})"
        return call
