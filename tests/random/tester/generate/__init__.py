"""Random schemas, changes and queries.

Every query has exactly one right answer. Three rules see to that:

- Where one of several equal values is kept (GROUP BY, DISTINCT, min, UNION), their type is one in
  which equal values print alike.
- Where order matters, it is total: rows that tie are identical.
- A value that depends on the order of float arithmetic goes straight to the final output.
"""
