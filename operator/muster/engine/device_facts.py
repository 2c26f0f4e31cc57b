"""Takes in the objects of DRA, and marks the pods and groups that they concern."""

from typing import Any

from msgspec import Struct

from muster.api import kinds
from muster.api.resource_names import class_resource
from muster.engine.model.queues import QueueTree
from muster.engine.state.agenda import Agenda
from muster.engine.state.device_claims import DeviceClaims
from muster.engine.state.groups import Groups
from muster.engine.state.inventory import Inventory
from muster.engine.state.pods import Pods


class DeviceFacts(Struct):
    agenda: Agenda
    pods: Pods
    groups: Groups
    queues: QueueTree
    inventory: Inventory
    claims: DeviceClaims
    _told: bool = False
    _supplies_seen: object = None

    def tell(self, kind: kinds.Kind, key: str, view: Any) -> None:
        match kind.name:
            case kinds.DEVICE_CLASS.name:
                self._told = True
                self.inventory.observe_class(key, view)
            case kinds.RESOURCE_SLICE.name:
                self._told = True
                self.inventory.observe_slice(key, view)
            case kinds.RESOURCE_CLAIM.name:
                self.claims.observe(key, view)
                self._review_reservations(key)
            case kinds.CLAIM_TEMPLATE.name:
                self.claims.templates.pop(key, None)
                if view:
                    self.claims.templates[key] = view.spec.spec
                self._review_reservations(key)

    def spread_changes(self) -> None:
        inventory = self.inventory
        if not (self._told or inventory.classes):
            return
        classes, nodes, self._told = inventory.classes, inventory.refresh(), False
        if inventory.classes is not classes:
            twins = {name: class_resource(served) for name, served in inventory.extended.items()}
            twins |= {twin: name for name, twin in twins.items()}
            twins |= {name: class_resource(served) for name, served in inventory.implicit.items()}
            self.queues.set_twins(twins)
            self.agenda.touch_all([*self.pods.by_key.values(), *self.groups])
        resized = (
            inventory.supplies is not self._supplies_seen
            and inventory.supplies != self._supplies_seen
        )
        self._supplies_seen = inventory.supplies
        if resized or nodes:
            self.agenda.touch_all(
                p for p in self.claims.users.keys if resized or p.node_name in nodes
            )
            for key in self.claims.claims:
                self.claims.note_holding(key)
        if resized:
            self.agenda.review_all(self.groups.reservations.values())

    def _review_reservations(self, key: str) -> None:
        namespace, name = key.split("/")
        for reservation in self.groups.reservations.values():
            listed = reservation.spec.template.spec.resource_claims
            named = (one.resource_claim_name or one.resource_claim_template_name for one in listed)
            if listed and reservation.ref.namespace == namespace and name in named:
                self.agenda.review(reservation)
