"""Makes a failing trial as small as it can be while it still fails in the same way."""

import re
import time
from dataclasses import replace
from typing import Callable, Iterator, TypeVar

from conformance.casefile import Case, format_case

from .generate.changes import Change
from .generate.choices import Choices
from .trial import Trial, World, mentions, write_query

T = TypeVar("T")


def _without(items: dict[str, T], name: str) -> dict[str, T]:
    return {key: item for key, item in items.items() if key != name}


def _without_each(items: list[T]) -> Iterator[list[T]]:
    for place in reversed(range(len(items))):
        yield items[:place] + items[place + 1:]


def _fewer_changes(changes: list[Change]) -> Iterator[list[Change]]:
    yield from _without_each(changes)
    for place, change in enumerate(changes):
        for rows in _without_each(list(change.rows)) if len(change.rows) > 1 else ():
            yield [*changes[:place], replace(change, rows=tuple(rows)), *changes[place + 1:]]


def _smaller_histories(world: World) -> Iterator[World]:
    steps = world.steps
    for count in range(len(steps)):
        yield replace(world, steps=steps[:count])
    if steps:
        yield replace(world, first_rows=world.first_rows + steps[0], steps=steps[1:])
    for fewer in _without_each(steps):
        yield replace(world, steps=fewer)
    for place, step in enumerate(steps):
        for changes in _fewer_changes(step):
            yield replace(world, steps=[*steps[:place], changes, *steps[place + 1:]])
    for changes in _fewer_changes(world.first_rows):
        yield replace(world, first_rows=changes)


def _smaller_tables(trial: Trial) -> Iterator[World]:
    """Tables keep their lasting keys, on which the query's single answer may rest."""
    world = trial.world
    statements = [change.text for step in [world.first_rows, *world.steps] for change in step]
    text = " ".join([trial.query.views, trial.query.sql, *statements])
    for place, table in enumerate(world.tables):
        bound = {name for constraint in table.constraints for name in constraint.columns}
        used = [name for name in table.columns if name == table.columns[0] or name in bound
                or mentions(f"{text} {table.partitioning}", name)]
        fewer = [replace(table, constraints=kept) for kept in _without_each(table.constraints)]
        for simpler in (replace(table, partitioning="", has_child=False),
                        replace(table, analyzed_rows=0), replace(table, columns=used),
                        *(other for other in fewer if other.lasting_key == table.lasting_key)):
            yield replace(world, tables=[*world.tables[:place], simpler, *world.tables[place + 1:]])


def _edits(root: Choices) -> Iterator[tuple[Choices, dict[str, str], dict[str, Choices]]]:
    """Nodes, each with other decisions and parts that it could have. The boldest come first."""
    for node in root.walk():
        for name, part in node.parts.items():
            yield node, node.decisions, _without(node.parts, name)
            for inner in part.walk():
                if inner is not part and inner.kind and inner.kind == part.kind:
                    yield node, node.decisions, {**node.parts, name: inner}
        for name in node.decisions:
            yield node, _without(node.decisions, name), node.parts


def _smaller_queries(trial: Trial) -> Iterator[Trial]:
    for node, decisions, parts in _edits(trial.choices):
        before = node.decisions, node.parts
        node.decisions, node.parts = decisions, parts
        choices = trial.choices.copy()
        node.decisions, node.parts = before
        yield replace(trial, choices=choices, query=write_query(choices, trial.world.tables))


def _size(case: Case) -> tuple[int, int, int]:
    views = "".join(re.findall("CREATE VIEW.*", case.setup))
    return len(views) + len(case.query), len(case.steps), len(format_case(case))


def shrink(trial: Trial, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    deadline = time.monotonic() + seconds
    trial = trial.alone()
    tried = set()

    def improve(candidates: Callable[[Trial], Iterator[Trial]]) -> bool:
        """Takes smaller trials for as long as there are any. True if there were."""
        nonlocal trial
        start, pending, size = trial, candidates(trial), _size(trial.case())
        while time.monotonic() < deadline and (candidate := next(pending, None)):
            case = candidate.case()
            if _size(case) < size and format_case(case) not in tried:
                tried.add(format_case(case))
                if still_fails(case):
                    trial, pending, size = candidate, candidates(candidate), _size(case)
        return trial is not start

    def histories(larger: Trial) -> Iterator[Trial]:
        return (replace(larger, world=world) for world in _smaller_histories(larger.world))

    # The query goes first: with all the rows still there, more of its simpler forms fail too.
    improve(_smaller_queries)
    while improve(histories) and improve(_smaller_queries):
        pass
    improve(lambda larger: (replace(larger, world=world) for world in _smaller_tables(larger)))
    improve(lambda larger: (replace(larger, disabled=tuple(fewer))
                            for fewer in _without_each(list(larger.disabled))))
    return trial.case()
