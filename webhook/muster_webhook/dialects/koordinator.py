"""Koordinator's gangs, which either name a PodGroup or state their size on each pod."""

from muster.api.crds import PodGroupSpec
from muster.api.duration import DurationError, parse_duration
from muster_webhook.dialects.coscheduling import OLD_GROUP_LABEL
from muster_webhook.dialects.reading import Dialect, Gang, Reading
from muster_webhook.dialects.source import Mark, Source, first

_GANG = "gang.scheduling.koordinator.sh/"


def _read(source: Source) -> Reading:
    name = first(
        source.label(OLD_GROUP_LABEL),
        source.label(f"{OLD_GROUP_LABEL}/name"),
        source.annotation(f"{_GANG}name"),
    )
    size = first(
        source.label(f"{OLD_GROUP_LABEL}/min-available"), source.annotation(f"{_GANG}min-available")
    )
    wait = source.annotation(f"{_GANG}waiting-time")
    _check_options(source)
    if size is None:
        source.warn(wait, "has no effect without min-available; the PodGroup sets the timeout")
        return Reading(gang=Gang(name.text) if name else None)
    if name is None:
        raise size.broken(f"the gang has no name; add the annotation {_GANG}name")
    spec = PodGroupSpec(min_member=size.size()).allowing(_seconds(wait) if wait else 0)
    return Reading(gang=Gang(name.text, spec=spec))


def _seconds(mark: Mark) -> float:
    try:
        return parse_duration(mark.text)
    except DurationError as error:
        raise mark.broken(str(error)) from None


def _check_options(source: Source) -> None:
    if total := source.annotation(f"{_GANG}total-number"):
        total.size()
    mode = source.annotation(f"{_GANG}mode")
    if mode and mode.choice("Strict", "NonStrict") != "Strict":
        source.warn(mode, "NonStrict is not honoured; the gang starts whole or not at all")
    policy = source.annotation(f"{_GANG}match-policy")
    policies = ("once-satisfied", "only-waiting", "waiting-and-running")
    if policy and policy.choice(*policies) != "once-satisfied":
        source.warn(policy, "is not honoured; running members count towards the minimum")
    source.warn(
        source.annotation(f"{_GANG}groups"),
        "is not honoured, so each gang starts by itself; make them roles of one PodGroup",
    )


DIALECT = Dialect(
    _read,
    (
        _GANG,
        f"{OLD_GROUP_LABEL}/",
        "scheduling.koordinator.sh/",
        "quota.scheduling.koordinator.sh/",
    ),
    ("koord-scheduler",),
    (OLD_GROUP_LABEL,),
    labels=(OLD_GROUP_LABEL, f"{OLD_GROUP_LABEL}/name", f"{OLD_GROUP_LABEL}/min-available"),
    annotations=tuple(
        _GANG + key
        for key in ("name", "min-available", "waiting-time", "total-number", "mode", "match-policy")
    ),
)
