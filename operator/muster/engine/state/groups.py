"""All gangs and Reservations, and which pods belong to each."""

from collections.abc import Iterator

from msgspec import Struct

from muster.engine.model.decisions import Ref
from muster.engine.model.group import Gang, Group, Reservation, Subject
from muster.engine.model.pod import Placeholder, Pod, Stage
from muster.engine.state.agenda import Agenda


class Groups(Struct):
    agenda: Agenda
    gangs: dict[str, Gang] = {}
    reservations: dict[str, Reservation] = {}
    _of_pod: dict[Pod, tuple[str, str]] = {}  # the keys of its gang and its Reservation

    def __iter__(self) -> Iterator[Gang | Reservation]:
        yield from self.reservations.values()
        yield from self.gangs.values()

    def named(self, kind: str, key: str) -> Gang | Reservation | None:
        return (self.gangs if kind == Gang.kind else self.reservations).get(key)

    def find(self, ref: Ref) -> Gang | Reservation | None:
        group = self.named(ref.kind, ref.key)
        return group if group and group.ref == ref else None

    def add(self, ref: Ref) -> Gang | Reservation:
        group: Gang | Reservation
        if ref.kind == Gang.kind:
            group = self.gangs[ref.key] = Gang(ref)
        else:
            group = self.reservations[ref.key] = Reservation(ref)
        return group

    def remove(self, group: Group) -> None:
        del (self.gangs if isinstance(group, Gang) else self.reservations)[group.ref.key]

    def gang_of(self, pod: Pod) -> Gang | None:
        return self.gangs.get(self._of_pod[pod][0]) if pod in self._of_pod else None

    def reservation_of(self, pod: Pod) -> Reservation | None:
        return self.reservations.get(self._of_pod[pod][1]) if pod in self._of_pod else None

    def of(self, pod: Pod) -> list[Gang | Reservation]:
        """Its gang, then its Reservation."""
        if pod not in self._of_pod:
            return []
        return [group for group in (self.gang_of(pod), self.reservation_of(pod)) if group]

    def user_of(self, subject: Subject) -> str:
        """A Reservation's creator pays for all its places, and a gang's first user for the gang."""
        if isinstance(subject, Pod) and subject in self._of_pod:
            known = [group for group in self.of(subject) if group.ref.uid]
            return known[-1].user if known else subject.user
        return subject.user

    def join(self, pod: Pod) -> bool:
        """Enrol a managed pod where its marks say. Return whether it belongs to any group."""
        if pod not in self._of_pod:
            named = {Gang.kind: pod.gang, Reservation.kind: pod.reservation}
            if isinstance(pod, Placeholder):
                named[Gang.kind if pod.group.kind == Gang.kind else Reservation.kind] = (
                    pod.group.name
                )
            elif not (pod.gang or pod.reservation) or pod.shape.traits.quota_only:
                return False
            gang, reservation = (Ref(kind, pod.namespace, n, "") for kind, n in named.items())
            self._of_pod[pod] = (gang.key, reservation.key)
            for ref in (gang, reservation):
                if ref.name and not self.named(ref.kind, ref.key):
                    self.add(ref)
        for group in self.of(pod):
            if isinstance(pod, Placeholder):
                group.placeholders[pod] = None
            else:
                group.members[pod] = None
        self.agenda.report(pod, self.of(pod))
        return True

    def give_own_gang(self, pod: Pod) -> None:
        """A pin cannot be taken back, so placeholders must find out which flavor gets nodes."""
        pod.gang = pod.own_gang = _own_gang_name(pod)
        pod.declared_gang = '{"minMember": 1}'
        self.agenda.touch(pod)

    def recall_own_gang(self, pod: Pod) -> None:
        if f"{pod.namespace}/{_own_gang_name(pod)}" in self.gangs:
            self.give_own_gang(pod)

    def count_in(self, pod: Pod, reservation: Reservation) -> None:
        """For a pod that uses a place only because others of its gang name the Reservation."""
        self._of_pod[pod] = (self._of_pod[pod][0], reservation.ref.key)
        reservation.members[pod] = None

    def count_out(self, pod: Pod, reservation: Reservation) -> None:
        self._of_pod[pod] = (self._of_pod[pod][0], "")
        del reservation.members[pod]

    def leave(self, pod: Pod) -> None:
        """Call while the pod still has its charge."""
        if isinstance(pod, Placeholder):
            self.join(pod)  # one that we drafted may never have been seen
        elif pod.finished and (gang := self.gang_of(pod)):
            _note_end(gang, pod)
        elif pod.has_done_its_work and (gang := self.gangs.get(f"{pod.namespace}/{pod.gang}")):
            _note_earlier_success(gang, pod)
        for group in self.of(pod):
            group.members.pop(pod, None)
            if isinstance(pod, Placeholder):
                del group.placeholders[pod]
        self.agenda.report(pod, self.of(pod))
        self._of_pod.pop(pod, None)


def _own_gang_name(pod: Pod) -> str:
    return f"pod-{pod.uid}"


def _note_end(gang: Gang, pod: Pod) -> None:
    if pod.charge is None or pod.stage is not Stage.LIFTED:
        return
    if pod.has_done_its_work and not pod.leaving:
        gang.done[gang.role_of(pod)] += 1
    elif pod.node and gang.admitted_at is not None and not pod.evicted:
        gang.vacated.append((pod, pod.node.name))


def _note_earlier_success(gang: Gang, pod: Pod) -> None:
    """It ended before this operator started."""
    if gang.restored and pod.admitted_queue and pod.admitted_at >= (gang.admitted_at or 0):
        gang.found_done[gang.role_of(pod)] += 1
        gang.ran_for.add(pod.owner_uid)
