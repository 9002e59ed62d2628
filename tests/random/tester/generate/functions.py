"""Functions, operators and aggregates by result type. Each {name} is an argument of that type.

None can raise an error, since whether it was raised could depend on the plan.
"""

from . import datatypes as t

FUNCTIONS = {
    t.INT: (
        "({int} + {int})", "({int} - {int})", "({int} % 3)", "({int} % 7 * ({int} % 5))",
        "({int} / nullif({int}, 0))", "abs({int})", "halve({int})", "length({text})",
        "({bool})::int", "cardinality({array})", "({array})[1]", "({json} ->> 'a')::int",
        "({jsonb} ->> 'a')::int", "extract(month FROM {date})::int", "({point})[0]::int",
        "extract(hour FROM {timestamp})::int", "num_nulls({int}, {text})"),
    t.TEXT: (
        "({text} || {text})", "lower({text})", "left({text}, 1)", "({int})::text",
        "concat_ws('-', {int}, {text})", "to_char({timestamp}, 'YYYY-MM Dy')", "({mood})::text",
        "array_to_string({array}, ',', '?')", "ROW({int}, {text})::text", "({json})::text",
        "format('%s:%L', {int}, {decimal})", "({decimal})::text"),
    t.DECIMAL: (
        "({decimal} + {decimal})", "({decimal} - {int})", "({decimal} * ({int} % 5))",
        "round({int}, 2)", "round({decimal} / 3, 2)"),
    t.NUMERIC: (
        "({numeric} + {numeric})", "({numeric} * {decimal})", "({numeric} / 4)",
        # The server prints a negated literal in GROUP BY as text that it cannot read back.
        "(- ({numeric} + 0))", "({int})::numeric", "({decimal} + 0.0)"),
    t.FLOAT: ("({float} + {float})", "({float} / 2)", "abs({float})", "({int})::float8"),
    t.BOOL: (
        "({text} LIKE 'a%')", "({text} ~ '^[ab]')", "({int} BETWEEN {int} AND 4)",
        "({int} IN (1, 3, {int}))", "({int} NOT IN (2, {int}))", "({int} = ANY ({array}::int[]))",
        "({int} < ALL ({array}::int[]))", "({array} && {array})",
        "({array} @> ARRAY[2])",
        "({jsonb} ? 'b')", "({jsonb} @> {jsonb})", "({bool} IS NOT TRUE)", "({bool} IS UNKNOWN)",
        "(({int}, {text}) < ({int}, {text}))", "({numeric} > {int})"),
    t.DATE: ("({date} + ({int} % 5)::int)", "({timestamp})::date"),
    t.TIMESTAMP: (
        "date_trunc('day', {timestamp})", "date_trunc('month', {timestamp})",
        "({timestamp} + interval '1 day')", "({date})::timestamptz"),
    t.INTERVAL: ("({interval} + {interval})", "({timestamp} - {timestamp})",
                 "make_interval(days => ({int} % 40)::int)"),
    t.ARRAY: ("ARRAY[{int}, {int}]::int[]", "({array} || ({int})::int)", "({array})[1:2]",
              "array_remove({array}, NULL)"),
    t.JSONB: ("jsonb_build_object('a', {int}, 'b', {text})", "({jsonb} - 'b')", "({json})::jsonb"),
    t.JSON: ("json_build_object('a', {int}, 'n', {decimal})", "({jsonb})::json"),
    t.POINT: ("point({int}, {int})",),
}

CLOCK_COMPARISONS = (
    "({timestamp} > now() - interval '7 days')", "({timestamp} <= now())",
    "({timestamp} >= current_timestamp - interval '200 years')",
    "({timestamp} + interval '200 years' < now())", "(now() BETWEEN {timestamp} AND {timestamp})",
    "({date} >= current_date - 30)", "(current_date + 73000 > {date})", "({date} < localtimestamp)",
    "({timestamp} < date_trunc('day', now()))", "({date} BETWEEN current_date - 73000 AND now())",
)

# Aggregates whose result does not depend on the order of their input. {any} is of any type, and
# {comparable} of any that has equality.
AGGREGATES = {
    t.INT: (
        "count(*)", "count(*)", "count({any})", "sum({int})", "sum({int})", "min({int})",
        "max({int})", "bit_or({int})", "tally({int})", "regr_count({int}, {int})"),
    t.TEXT: ("min({text})", "max({text})"),
    t.DECIMAL: ("sum({decimal})", "sum({decimal})", "min({decimal})", "max({decimal})"),
    t.NUMERIC: (
        "sum({numeric})", "sum({numeric})", "avg({numeric})", "avg({int})", "avg({decimal})",
        "var_samp({int})", "stddev_pop({decimal})", "var_pop({numeric})"),
    t.FLOAT: ("sum({float})", "min({float})", "max({float})"),
    t.BOOL: ("bool_and({bool})", "bool_or({bool})", "every({bool})"),
    t.DATE: ("min({date})", "max({date})"),
    t.TIMESTAMP: ("min({timestamp})", "max({timestamp})"),
    t.INTERVAL: ("sum({interval})",),
    t.ARRAY: ("max({array})",),
    t.MOOD: ("min({mood})", "max({mood})"),
    t.ROUNDED: ("avg({float})", "stddev_samp({float})", "covar_pop({int} % 9, {int} % 9)",
                "regr_avgx({int}, {int})"),
}

# Those that can be computed in two steps, before and after a join or from a finer grouping.
PLAIN_AGGREGATES = {
    kind: plain for kind, templates in AGGREGATES.items()
    if (plain := [template for template in templates
                  if template.startswith(("count", "sum", "avg", "min", "max", "bool_"))])}

# Aggregates that a window cannot run. {again} repeats the argument before it.
GROUP_AGGREGATES = {
    t.INT: (
        "count(DISTINCT {comparable})", "count(DISTINCT {int})", "sum(DISTINCT {int})",
        "count(DISTINCT ({int}, {text}))", "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int})",
        "mode() WITHIN GROUP (ORDER BY {int})", "rank(2) WITHIN GROUP (ORDER BY {int} DESC)"),
    t.TEXT: (
        "string_agg({text}, ',' ORDER BY {again})",
        "string_agg(DISTINCT {text}, '' ORDER BY {again} DESC)",
        "mode() WITHIN GROUP (ORDER BY {text})"),
    t.DECIMAL: ("sum(DISTINCT {decimal})",),
    t.NUMERIC: ("avg(DISTINCT {int})",),
    t.FLOAT: ("percentile_cont(0.5) WITHIN GROUP (ORDER BY {int})",),
    t.ARRAY: ("array_agg(DISTINCT ({int})::int)",),
    t.JSONB: ("jsonb_object_agg(coalesce({text}, '?') || 'x', 1)",),
    t.ROUNDED: ("cume_dist(2) WITHIN GROUP (ORDER BY {int})",),
}

# Aggregates that need a total order of their input, in place of {order}.
ORDERED_AGGREGATES = {
    t.TEXT: ("string_agg({text}, '/'{order})",),
    t.ARRAY: ("array_agg(({int})::int{order})",),
    t.JSON: ("json_agg({any}{order})",),
    t.JSONB: ("jsonb_agg({int}{order})",),
}
