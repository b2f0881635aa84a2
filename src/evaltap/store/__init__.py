"""Runs, traces and recorded replies in SQLite. All SQL is in this folder."""

from evaltap.store.replies import RecordedReply, ReplyKey
from evaltap.store.store import Store, default_home

__all__ = ["RecordedReply", "ReplyKey", "Store", "default_home"]
