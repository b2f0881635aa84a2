"""Everything that evaltap does, as Python functions. `evaltap` itself exports them."""
