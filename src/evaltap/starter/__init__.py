"""A first look: the demo, and the start of a suite of your own."""
