"""The user's Python code: loading it, fingerprinting it, and describing its exceptions."""

from evaltap.usercode.failures import describe, format_traceback
from evaltap.usercode.fingerprint import fingerprint, name_of
from evaltap.usercode.loading import load_object, source_hash

__all__ = ["describe", "fingerprint", "format_traceback", "load_object", "name_of", "source_hash"]
