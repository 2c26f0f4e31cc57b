"""What is legal as a name or a label, and the names of gangs and applications made so."""

import hashlib
import re

from muster.api.objects import OwnerReference

LABEL_VALUE = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
MAX_SUBDOMAIN = 253
_LEGAL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_DIGEST_LENGTH = 10
_ID_DIGEST_LENGTH = 12
_STEM_LENGTH = 63 - 1 - _ID_DIGEST_LENGTH
_ILLEGAL = re.compile(r"[^A-Za-z0-9_.-]+")


def is_name(text: str, longest: int = 63) -> bool:
    return len(text) <= longest and _LEGAL.fullmatch(text) is not None


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(LABEL_VALUE.fullmatch(name)) and (not slash or is_name(prefix, MAX_SUBDOMAIN))


def group_name(name: str) -> str:
    """The name itself if it is legal; else one that reads like it, and differs whenever it does."""
    if is_name(name):
        return name
    stem = re.sub("[^a-z0-9]+", "-", name.lower())[: 62 - _DIGEST_LENGTH].strip("-") or "group"
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{stem}-{digest[:_DIGEST_LENGTH]}"


def owner_id(owner: OwnerReference) -> str:
    return application_id(owner.name, owner.uid)


def application_id(name: str, identity: str) -> str:
    """A legal label value that reads like `name`, and differs whenever `identity` does."""
    stem = _ILLEGAL.sub("-", name[:_STEM_LENGTH]).strip("_.-") or "pod"
    return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:_ID_DIGEST_LENGTH]}"
