"""The refresh benchmark. See docs/testing.md."""
