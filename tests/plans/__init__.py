"""Plan in, plan out: what each optimizer pass does, with no server. See docs/testing.md."""
