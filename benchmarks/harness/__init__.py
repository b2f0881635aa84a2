"""Times evaltap and its peers. docs/performance.md gives the method."""
