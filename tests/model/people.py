"""Random histories with users and their limits, holds, draining, budgets and time limits."""

import random
from collections import Counter, defaultdict

from model.cluster import Model
from model.draws import Draws
from model.history import History
from model.pods import (
    admitted_queue,
    is_daemon,
    is_gated,
    is_place,
    is_terminating,
    key_of,
    name_of,
    requests,
)
from muster.api import names
from muster.api.duration import parse_duration, parse_time
from muster.api.quantity import parse_resources
from muster.engine.admission.judge import Judge
from muster.engine.model import decisions as d
from muster.engine.waiting.gatherings import Gatherings

USERS = ("ann", "ann", "bob", "bob", "cy", "")
HOLD, USER = names.HOLD_ANNOTATION, names.USER_ANNOTATION
_NOTICE = 60
_LONGEST_EVENT = 60  # of those that restart the operator, or edit a queue or a namespace


class People(Model):
    """Work gains a user, who is the same for all pods of a gang or an application."""

    def __init__(self, seed, **settings):
        self.seed = seed
        self.deleted_queues = set()  # they have been without their limits for a while
        super().__init__(**settings)

    def add(self, *items):
        super().add(*map(self._with_user, items))

    def delete(self, kind, *names_):
        self.deleted_queues.update(names_ if kind == "Queue" else ())
        super().delete(kind, *names_)

    def _with_user(self, item):
        metadata = item["metadata"]
        labels = metadata.get("labels", {})
        if item["kind"] not in ("Pod", "Reservation") or names.PLACEHOLDER_LABEL in labels:
            return item
        work = labels.get(names.POD_GROUP_LABEL) or labels.get("applicationId") or name_of(item)
        user = random.Random(f"{self.seed}/{work}").choice(USERS)
        marks = metadata.get("annotations", {}) | ({USER: user} if user else {})
        return item | {"metadata": metadata | {"annotations": marks}}


class PeopleDraws(Draws):
    def policy(self):
        budget = {"period": "Day", "hours": {"cpu": self.one("50m", "200m", 1)}}
        return super().policy() | {
            "fairShare": {"halfLife": self.one("1m", "1h")} if self.chance(0.5) else None,
            "budget": budget | {"whenSpent": self.one("Wait", "Borrow")}
            if self.chance(0.3)
            else None,
            "maxDuration": self.one("2m", "10m") if self.chance(0.3) else None,
            "shortJobs": {"upTo": "1m", "mayDelay": "2m"} if self.chance(0.3) else None,
        }


class PeopleHistory(History):
    def __init__(self, seed):
        super().__init__(seed)
        self.model = People(seed, nominate=self.model.settings.nominate)
        self.model.eager, self.model.preempting = False, True
        self.model.on_step = self._held_work_is_not_lifted
        self.on_event = self._people_act
        orderings = ("FairUser", *self.draw.orderings)
        self.draw = PeopleDraws(self.random, self.draw.features, orderings)
        self.held = set()  # keys of pods that were waiting when the engine heard of their hold
        self.held_gangs = {}  # each PodGroup, with such keys
        self.user_limits = {}  # a queue keeps those that it was made with
        self.disturbed_at = 0  # a pod that is found past its time limit first gets notice

    def set_queue(self, name, **spec):
        if name not in self.user_limits:
            self.user_limits[name] = self._limits() if self.draw.chance(0.7) else {}
        super().set_queue(name, **spec | self.user_limits[name])

    def _limits(self):
        usual = {"max": self.draw.quota(2, 4, 4, 6)}
        if self.draw.chance(0.3):
            usual["maxRunningApplications"] = self.draw.one(1, 2)
        return {"perUser": usual, "users": [{"name": "ann", "max": {"cpu": self.draw.one(3, 8)}}]}

    def _held_work_is_not_lifted(self, decisions):
        lifted = {one.pod.key for one in decisions if isinstance(one, d.Lift) and one.queue}
        stored, gangs = self.model.objects["PodGroup"], self.held_gangs.items()
        held = self.held.union(*(pods for key, (group, pods) in gangs if stored.get(key) is group))
        assert not lifted & held, f"{sorted(lifted & held)} started while held"

    def check(self):
        super().check()
        no_user_passes_a_limit(self)
        nothing_gathers_for_refused_work(self.model)
        nothing_outlives_its_time_limit(self)

    def _people_act(self, next_event):
        if next_event.startswith(("operator_", "queue_", "namespace_")):
            self.disturbed_at = self.model.now + _LONGEST_EVENT
        if next_event == "the_cluster_drains":
            self._wind_down()
        elif self.draw.chance(0.3):
            self.draw.one(*_EVENTS)(self)

    def _wind_down(self):
        """Undo all that makes work wait for a person, or for tomorrow."""
        while self.held or self.held_gangs:
            work_is_resumed(self)
        for name in list(self.model.objects["Queue"]):
            self.set_queue(name, draining=False, budget=None)


def work_is_held(h):
    h.rest()
    charged = h.model.charges()
    for pod in h.some(p for p in h.model.live() if is_gated(p) and key_of(p) not in charged):
        _annotate(h.model, pod, HOLD, "true")
        h.model.settle()
        h.held.add(key_of(pod))


def gang_is_held(h):
    h.rest()
    model, charged = h.model, h.model.charges()
    for key in h.some(model.objects["PodGroup"]):
        model.edit("PodGroup", key, hold=True)
        model.settle()
        marked = (names.POD_GROUP_LABEL, key.split("/")[1])
        members = (p for p in model.live() if marked in p["metadata"]["labels"].items())
        waiting = {key_of(pod) for pod in members if is_gated(pod)} - charged.keys()
        h.held_gangs[key] = (model.get(key, "PodGroup"), waiting)


def work_is_resumed(h):
    for key in h.some(sorted(h.held)):
        h.held.remove(key)
        if pod := h.model.objects["Pod"].get(key):
            _annotate(h.model, pod, HOLD, "false")
    for key in h.some(h.held_gangs):
        del h.held_gangs[key]
        if key in h.model.objects["PodGroup"]:
            h.model.edit("PodGroup", key, hold=False)


def work_is_prioritized(h):
    for pod in h.some(filter(is_gated, h.model.live())):
        _annotate(h.model, pod, names.PRIORITY_ANNOTATION, h.draw.one("-1", "1", "5"))


def queue_drains_or_reopens(h):
    queues = h.model.objects["Queue"]
    for name in h.some([name for name in queues if queues[name]["spec"].get("draining")] or queues):
        h.set_queue(name, draining=not queues[name]["spec"].get("draining"))


def usage_is_stored(h):
    h.rest()
    h.model.store_usage()


_EVENTS = (
    *(work_is_held, gang_is_held, work_is_resumed, work_is_prioritized),
    *(queue_drains_or_reopens, usage_is_stored),
)


def no_user_passes_a_limit(history):
    used, model = defaultdict(Counter), history.model
    for pod in model.live():
        queue, user = admitted_queue(pod), _payer(model, pod)
        while queue and user and queue in history.user_limits.keys() - model.deleted_queues:
            used[queue, user].update(requests(pod))
            queue = history.lasting_parent.get(queue)
    for (queue, user), amounts in used.items():
        spec = history.user_limits[queue]
        own = next((one["max"] for one in spec.get("users", ()) if one["name"] == user), {})
        for name, most in parse_resources(spec.get("perUser", {}).get("max", {}) | own).items():
            assert amounts[name] <= most, f"{user} is past their max of {name} in queue {queue}"


def nothing_gathers_for_refused_work(model):
    """Room that is kept for a user at a limit, or for a spent budget, would hold up others."""
    parts = model.engine.parts
    for ask, gathering in parts[Gatherings].by_ask.items():
        if (gathering.quota or gathering.plan) and not gathering.victims:
            causes = [type(cause).__name__ for cause in parts[Judge].refusals(ask)]
            assert not {"UserAtLimit", "BudgetSpent"}.intersection(causes), (
                f"room gathers for {ask.subject}, in spite of {causes}"
            )


def nothing_outlives_its_time_limit(history):
    model = history.model
    for pod in () if "refusals" in history.draw.features else filter(admitted_queue, model.live()):
        if is_place(pod) or is_daemon(pod) or is_terminating(pod):
            continue
        spec = model.objects["Queue"].get(admitted_queue(pod), {}).get("spec", {})
        if limit := spec.get("maxDuration"):
            admitted = parse_time(pod["metadata"]["annotations"][names.ADMITTED_AT_ANNOTATION])
            due = max(admitted + parse_duration(limit), history.disturbed_at + _NOTICE)
            assert model.now <= due + 1, f"{key_of(pod)} runs past its maxDuration of {limit}"


def _payer(model, pod):
    if names.RESERVATION_LABEL in pod["metadata"]["labels"] or is_daemon(pod):
        return ""
    return pod["metadata"]["annotations"].get(USER, "")


def _annotate(model, pod, key, value):
    pod["metadata"]["annotations"][key] = value
    model.edit("Pod", key_of(pod))
