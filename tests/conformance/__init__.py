"""Cases that compare a stream table with PostgreSQL's own answer. See docs/testing.md."""
