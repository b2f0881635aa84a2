"""Watches production traffic with a suite's checks."""
