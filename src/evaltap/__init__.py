"""Test, compare and tune the LLM app you actually ship, without changing it."""
