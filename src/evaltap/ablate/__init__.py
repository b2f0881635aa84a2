"""Which part of a change did it? Variants, models and suites in one table."""
