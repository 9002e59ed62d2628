"""The sections of the benchmark that time refreshes. See docs/testing.md."""
