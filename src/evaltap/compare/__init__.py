"""Pairs runs, and decides the gate."""
