"""The line between an app and its model: record, replay and rewrite."""

from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.scope import OUTSIDE, Scope, current_scope
from evaltap.tap.tap import Tap

__all__ = ["OUTSIDE", "Exchange", "RawReply", "Scope", "Tap", "current_scope"]
