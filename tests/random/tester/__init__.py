"""The random tester. See docs/testing.md."""
