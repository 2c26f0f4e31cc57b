"""Names that must be both a legal object name and a legal label value."""

import hashlib
import re

_LEGAL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_DIGEST_LENGTH = 10


def group_name(name: str) -> str:
    """The name itself if it is legal; else one that reads like it, and differs whenever it does."""
    if len(name) <= 63 and _LEGAL.fullmatch(name):
        return name
    stem = re.sub("[^a-z0-9]+", "-", name.lower())[: 62 - _DIGEST_LENGTH].strip("-") or "group"
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{stem}-{digest[:_DIGEST_LENGTH]}"
