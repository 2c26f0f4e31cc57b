"""Who a gang has and who it lacks, role by role, at one moment."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from muster.api.leaders import RECIPE, leader_first
from muster.engine.groups.spare import SPARE_ROLE
from muster.engine.model.group import Gang
from muster.engine.model.pod import Placeholder, Pod, Seat, Stage

AGE = attrgetter("created", "arrival")


class Roster:
    def __init__(self, gang: Gang, done: Mapping[str, int] | None = None) -> None:
        self._gang, spec = gang, gang.spec
        self.minimum = gang.minimum
        self.stated = {role.name for role in spec.roles if role.resources is not None}
        self._done = done if done is not None else {} if gang.one_by_one else gang.done
        self.ready: defaultdict[str, list[Pod]] = defaultdict(list)  # could be admitted now
        self.admitted: defaultdict[str, list[Pod]] = defaultdict(list)
        self.leaving: defaultdict[str, list[Pod]] = defaultdict(list)
        self.places: defaultdict[str, list[Placeholder]] = defaultdict(list)
        self.held_up: list[Pod] = []  # by a volume or another gate
        self.live: list[Pod] = []
        for pod in sorted(gang.members, key=AGE):
            role = gang.role_of(pod)
            if pod.leaving:
                self.leaving[role].append(pod)
                continue
            self.live.append(pod)
            if pod.charge:
                self.admitted[role].append(pod)
            elif pod.why or not pod.gated:
                self.held_up.append(pod)
            else:
                self.ready[role].append(pod)
        for ready in self.ready.values() if gang.is_local and gang.is_ranked else ():
            ready.sort(key=attrgetter("rank"))
        for place in gang.places:
            if place.role != SPARE_ROLE:
                self.places[gang.role_of(place)].append(place)

    def staged(self, stage: Stage) -> list[Pod]:
        return [pod for pod in self.live if pod.charge and pod.stage is stage]

    def vacancies(self, role: str) -> int:
        """How many more members the role needs."""
        return self.minimum.get(role, 0) - self._done.get(role, 0) - len(self.admitted[role])

    def shortage(self, role: str) -> int:
        """How many of its vacancies have no place held."""
        return max(self.vacancies(role) - len(self.places[role]), 0)

    @property
    def covered(self) -> bool:
        return not any(map(self.shortage, self.minimum))

    @property
    def bound(self) -> bool:
        """Whether every role has its minimum on nodes."""
        return all(
            self.vacancies(role) + sum(not pod.node_name for pod in self.admitted[role]) <= 0
            for role in self.minimum
        )

    def on_nodes(self, role: str) -> int:
        return sum(bool(pod.node_name) for pod in self.admitted[role])

    @property
    def lost(self) -> int:
        """How far it is below its minimum. Members that have succeeded are no loss."""
        lost = 0
        for role, least in self.minimum.items():
            bound = self.on_nodes(role)
            missing = max(least - self._gang.done[role] - bound, 0)
            # Pods of a role that states its resources come and go, as Spark's executors do.
            unbound = len(self.ready[role]) + len(self.admitted[role]) - bound
            lost += min(missing, unbound) if role in self.stated else missing
        return lost

    @property
    def unstarted(self) -> list[Pod]:
        """The bound members that have not started, in the roles that cannot do without them."""
        late = []
        for role, least in self.minimum.items():
            pending = [p for p in self.admitted[role] if p.node_name and p.phase != "Running"]
            if self.on_nodes(role) - len(pending) + self._gang.done[role] < least:
                late += pending
        return late

    @property
    def all_ready(self) -> list[Pod]:
        return [pod for ready in self.ready.values() for pod in ready]

    @property
    def places_on_nodes(self) -> list[Placeholder]:
        held = (place for places in self.places.values() for place in places)
        return [place for place in held if place.node_name or place.pinned_to]

    @property
    def entrants(self) -> list[Pod]:
        """The ready pods that belong to the minimum."""
        return [
            p for role in self.minimum for p in self.ready[role][: max(self.vacancies(role), 0)]
        ]

    def seats(self, templates: Mapping[str, Seat]) -> tuple[list[Seat], Counter[str]]:
        """The seats that would cover the shortage, and the number that cannot be described."""
        seats: list[Seat] = []
        unknown: Counter[str] = Counter()
        for role in self.minimum:
            shortage = self.shortage(role)
            pods: Sequence[Seat] = self.ready[role][len(self.places[role]) :][:shortage]
            seats += pods
            if role in templates:
                seats += [templates[role]] * (shortage - len(pods))
            elif shortage > len(pods):
                unknown[role] = shortage - len(pods)
        return seats, unknown

    def describe_missing(self, unknown: Counter[str]) -> str:
        total = self.minimum.total()
        if not self.live:
            return f"0 of {total} pods exist; nothing is held until the first one does"
        message = f"{total - unknown.total()} of {total} pods exist"
        if self.held_up:
            pod = self.held_up[0]
            cause = pod.why.message if pod.why else "it has other scheduling gates"
            message += f" and are ready; pod {pod.name} is held up: {cause}"
        if stray := next((p for p in self.live if self._gang.role_of(p) not in self.minimum), None):
            message += f"; pod {stray.name} has the role {stray.role!r}, which the PodGroup lacks"
        if kind := leader_first(pod.labels for pod in self.live):
            message += (
                f"; a {kind} may create the rest only once its leader is placed, so hold room for "
                f"them as in {RECIPE}"
            )
        if self._gang.spec.roles:
            lacking = ", ".join(f"{count} of role {role}" for role, count in unknown.items())
            message += f"; it lacks {lacking}. State a role's resources if its pods come later"
        return message
