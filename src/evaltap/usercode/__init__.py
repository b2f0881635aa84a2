"""The user's Python code: loading it, fingerprinting it, and describing its exceptions."""

from evaltap.usercode.failures import describe, format_traceback
from evaltap.usercode.fingerprint import fingerprint
from evaltap.usercode.loading import load_object, source_hash
from evaltap.usercode.origins import name_of

__all__ = ["describe", "fingerprint", "format_traceback", "load_object", "name_of", "source_hash"]
