"""Tells a call that shows its model to be out of reach from one that merely failed."""

from typing import Literal

from msgspec import Struct

from evaltap.core.errors import Unavailable
from evaltap.core.secrets import Secrets
from evaltap.core.trace import ModelCall

Kind = Literal["server", "key", "model", "redirect", "quota"]

# A server that asks for a longer wait has run out of quota. Better to stop, and resume later.
_LONGEST_RETRY_AFTER = 300
_UNKNOWN_MODEL = ("not found", "does not exist", "invalid model", "unknown model", "not a valid model")
# Anthropic's, which come under HTTP 400.
_NO_CREDIT = ("credit balance is too low", "API usage limits")


class Outage(Struct, frozen=True):
    kind: Kind
    cause: str

    def error(self, secrets: Secrets, fix: str = "") -> Unavailable:
        """Masked, since it quotes the server, which may quote the key."""
        return Unavailable(secrets.mask_text(f"{self.cause} {fix}".rstrip()))


def outage_of(call: ModelCall, *, has_answered: bool = False, asked_wait: float = 0) -> Outage | None:
    """Once a model `has_answered`, a 400 or a 403 is about the request and not about the model or the key."""
    error, status, url = call.reply.error or "", call.status, call.url
    if status == 0 and error.startswith("Cannot reach"):
        return Outage("server", error)
    # OpenRouter answers 403 to a prompt that its moderation flags, and Google 400 to a wrong key.
    is_forbidden = status == 403 and not has_answered and "requires moderation" not in error
    if status == 401 or is_forbidden or (status == 400 and "pass a valid API key" in error):
        return Outage("key", f"{url} refused the key ({error}).")
    if status == 404 or (status == 400 and not has_answered and _is_unknown_model(error.lower())):
        return Outage("model", f"{url} does not know the model `{call.model}` ({error}).")
    if 300 <= status < 400:
        return Outage("redirect", f"{url} redirects elsewhere ({error}).")
    # Google says this of a minute's quota too, but then names a wait.
    is_spent = ("exceeded your current quota" in error and not asked_wait) or any(sign in error for sign in _NO_CREDIT)
    if status == 402 or is_spent or asked_wait > _LONGEST_RETRY_AFTER:
        return Outage("quota", f"{url} takes no more calls for now ({error}).")
    return None


def _is_unknown_model(error: str) -> bool:
    """Gateways answer 400, not 404, for a model that they lack."""
    return "model" in error and any(sign in error for sign in _UNKNOWN_MODEL)
