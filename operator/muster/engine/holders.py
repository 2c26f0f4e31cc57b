"""All PodGroups and Reservations, and which pods belong to each."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from muster.api import crds
from muster.engine.gang import Gang
from muster.engine.holder import Holder, Parts
from muster.engine.pod import HolderRef, Placeholder, Pod
from muster.engine.reservation import Reservation

H = TypeVar("H", Gang, Reservation)


class Holders:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.gangs: dict[str, Gang] = {}
        self.reservations: dict[str, Reservation] = {}
        self._of_pod: dict[Pod, tuple[str, str]] = {}  # the keys of its gang and its Reservation

    def __iter__(self) -> Iterator[Gang | Reservation]:
        yield from self.reservations.values()
        yield from self.gangs.values()

    def find(self, ref: HolderRef) -> Gang | Reservation | None:
        table = self.gangs if ref.kind == Gang.kind else self.reservations
        holder = table.get(f"{ref.namespace}/{ref.name}")
        return holder if holder and holder.ref == ref else None

    def set_group(self, key: str, view: crds.PodGroup | None) -> None:
        gang = self._current(self.gangs, Gang, key, view.metadata.uid if view else "")
        if view:
            gang.observe(view)

    def set_reservation(self, key: str, view: crds.Reservation | None) -> None:
        uid = view.metadata.uid if view else ""
        reservation = self._current(self.reservations, Reservation, key, uid)
        if view:
            reservation.observe(view)

    def gang_of(self, pod: Pod) -> Gang | None:
        return self.gangs.get(self._of_pod[pod][0]) if pod in self._of_pod else None

    def reservation_of(self, pod: Pod) -> Reservation | None:
        return self.reservations.get(self._of_pod[pod][1]) if pod in self._of_pod else None

    def touch_for(self, pod: Pod) -> None:
        for holder in self._holding(pod):
            holder.touch()

    def join(self, pod: Pod) -> bool:
        """Enrol a managed pod where its marks say. Return whether it belongs to any holder."""
        if pod not in self._of_pod:
            if isinstance(pod, Placeholder):
                kind, name = pod.holder.kind, pod.holder.name
                group, reservation = (name, "") if kind == Gang.kind else ("", name)
            elif pod.shape.traits.quota_only or not (pod.group or pod.reservation):
                return False
            else:
                group, reservation = pod.group, pod.reservation
            keys = [name and f"{pod.namespace}/{name}" for name in (group, reservation)]
            self._of_pod[pod] = (keys[0], keys[1])
            if keys[0] and keys[0] not in self.gangs:
                self.set_group(keys[0], None)
            if keys[1] and keys[1] not in self.reservations:
                self.set_reservation(keys[1], None)
        for holder in self._holding(pod):
            if isinstance(pod, Placeholder):
                holder.placeholders[pod] = None
            else:
                holder.members[pod] = None
            holder.touch()
        return True

    def leave(self, pod: Pod) -> None:
        if isinstance(pod, Placeholder):
            self.join(pod)  # one that we drafted may never have been seen
        elif pod.finished and (gang := self.gang_of(pod)):
            gang.member_ended(pod)
        elif pod.phase == "Succeeded" and (gang := self.gangs.get(f"{pod.namespace}/{pod.group}")):
            gang.found_succeeded(pod)
        for holder in self._holding(pod):
            holder.members.pop(pod, None)
            if isinstance(pod, Placeholder):
                del holder.placeholders[pod]
            holder.touch()
        self._of_pod.pop(pod, None)

    def step(self) -> None:
        world = self._parts.world
        stale, world.stale_holders = world.stale_holders, {}
        due: dict[Holder, None] = {}
        for holder in filter(self._is_current, stale):
            if isinstance(holder, Gang):
                self._attach(holder)
            # A Reservation steps its gangs itself, once it knows what it can offer them.
            due[getattr(holder, "reservation", None) or holder] = None
        for holder in due:
            if not world.guarded(holder.step, holder.ref):
                holder.withdraw()
                world.stale_holders.pop(holder, None)
        for holder in stale:
            if not (holder.ref.uid or holder.members or holder.placeholders):
                self._discard(holder)

    def _holding(self, pod: Pod) -> Sequence[Holder]:
        keys = self._of_pod.get(pod)
        if keys is None:
            return ()
        gang, reservation = self.gangs.get(keys[0]), self.reservations.get(keys[1])
        if gang and reservation:
            return (gang, reservation)
        holder = gang or reservation
        return (holder,) if holder else ()

    def _is_current(self, holder: Holder) -> bool:
        return self.find(holder.ref) is holder

    def _attach(self, gang: Gang) -> None:
        """A gang runs in the Reservation that any of its members names."""
        members = gang.members if self.reservations else ()
        reservation = next(filter(None, map(self.reservation_of, members)), None)
        if reservation is not gang.reservation:
            if gang.reservation:
                gang.reservation.gangs.pop(gang, None)
                gang.reservation.touch()
            if reservation:
                reservation.gangs[gang] = None
            gang.roll_back()
            gang.dissolve()
            gang.reservation = reservation
        if reservation:
            for pod in gang.members:
                if not pod.reservation:  # it uses a place, so it must be counted there
                    self._of_pod[pod] = (self._of_pod[pod][0], reservation.key)
                    reservation.members[pod] = None

    def _current(self, table: dict[str, H], make: type[H], key: str, uid: str) -> H:
        """Return the holder for this very object; a re-created one starts afresh."""
        old = table.get(key)
        if old is None or old.ref.uid != uid:
            namespace, name = key.split("/", 1)
            new = make(self._parts, namespace, name, uid)
            if old:
                old.dissolve()
                self._discard(old)
                new.members, new.placeholders = old.members, old.placeholders
                for pod in new.members:
                    self._parts.world.touch(pod)
            table[key] = new
        table[key].touch()
        return table[key]

    def _discard(self, holder: Holder) -> None:
        if not self._is_current(holder):
            return
        world = self._parts.world
        holder.dissolve()
        world.depend(holder, None)
        world.choosers.pop(holder, None)
        world.clock.cancel(holder)
        self._parts.waitlist.gatherings.set_scale_up(holder, None)
        if isinstance(holder, Gang):
            del self.gangs[holder.key]
            if holder.reservation:
                holder.reservation.gangs.pop(holder, None)
        else:
            del self.reservations[holder.key]
