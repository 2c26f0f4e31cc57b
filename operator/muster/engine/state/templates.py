"""Seats for pods that do not exist yet, completed as the API server would complete the pod."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from muster.api import names, objects
from muster.api.crds import Role
from muster.api.objects import Container, PodSpec, PodTemplate, ResourceRequirements
from muster.api.quantity import parse_resources
from muster.api.requests import effective_requests
from muster.api.resource_names import is_class_resource, without_classes
from muster.engine.model.pod import Seat
from muster.engine.model.shape import read_shape
from muster.engine.state.device_claims import DeviceClaims


class Templates(Struct):
    """Each method raises ValueError if no pod could be made."""

    claims: DeviceClaims
    doubts: list[str] = []  # about the devices of the last seat
    priority_classes: dict[str, objects.PriorityClass] = {}
    runtime_classes: dict[str, objects.RuntimeClass] = {}
    limit_ranges: dict[str, objects.LimitRange] = {}
    # What a dry run made of a template, by its group's kind and key, and its role.
    admitted: dict[tuple[str, str, str], PodTemplate] = {}

    def seat(self, namespace: str, template: PodTemplate, reservation: str = "") -> Seat:
        spec = replace(template.spec, priority=self._priority(template.spec.priority_class_name))
        if tried := self.admitted.get(("Reservation", f"{namespace}/{reservation}", "")):
            spec = replace(tried.spec, priority=self._priority(tried.spec.priority_class_name))
            return self._seat(spec, namespace, tried.metadata.labels, "")
        if spec.runtime_class_name:
            runtime = self.runtime_classes.get(spec.runtime_class_name)
            if runtime is None:
                raise ValueError(f"RuntimeClass {spec.runtime_class_name} does not exist")
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed,
                node_selector=spec.node_selector | runtime.scheduling.node_selector,
                tolerations=spec.tolerations + runtime.scheduling.tolerations,
            )
        return self._seat(spec, namespace, template.metadata.labels, "")

    def never_preempts(self, template: PodTemplate) -> bool:
        named = self.priority_classes.get(template.spec.priority_class_name)
        return "Never" in (template.spec.preemption_policy, named and named.preemption_policy)

    def role_seat(self, role: Role, namespace: str, labels: dict[str, str], priority: int) -> Seat:
        amounts = parse_resources(role.resources or {})
        counts = {
            name.removesuffix(names.DEVICE_CLASS_SUFFIX): n
            for name, n in amounts.items()
            if n and is_class_resource(name)
        }
        gang = f"{namespace}/{labels.get(names.POD_GROUP_LABEL, '')}"
        if tried := self.admitted.get(("PodGroup", gang, role.name)):
            spec = replace(tried.spec, priority=priority)
            return self._seat(spec, namespace, tried.metadata.labels, role.name, counts)
        spec = PodSpec(
            containers=(
                Container(
                    resources=ResourceRequirements(requests=without_classes(role.resources or {}))
                ),
            ),
            node_selector=role.node_selector,
            tolerations=role.tolerations,
            affinity=role.affinity,
            topology_spread_constraints=role.topology_spread_constraints,
            priority=priority,
        )
        return self._seat(spec, namespace, labels | role.labels, role.name, counts)

    def unknown_class(self, roles: Iterable[Role]) -> str:
        stated = (
            name for role in roles for name in role.resources or () if is_class_resource(name)
        )
        classes = (name.removesuffix(names.DEVICE_CLASS_SUFFIX) for name in stated)
        name = next((name for name in classes if name not in self.claims.inventory.classes), "")
        return name and f"DeviceClass {name} does not exist"

    def _seat(
        self,
        spec: PodSpec,
        namespace: str,
        labels: dict[str, str],
        role: str,
        counts: dict[str, int] | None = None,
    ) -> Seat:
        defaults = {
            name: amount
            for limits in self.limit_ranges.values()
            if limits.metadata.namespace == namespace
            for limit in limits.spec.limits
            if limit.type == "Container"
            for name, amount in limit.default_request.items()
        }

        def defaulted(container: Container) -> Container:
            stated = container.resources.limits | container.resources.requests
            return replace(container, resources=ResourceRequirements(requests=defaults | stated))

        spec = replace(
            spec,
            containers=tuple(map(defaulted, spec.containers)),
            init_containers=tuple(map(defaulted, spec.init_containers)),
        )
        shape = read_shape(spec, effective_requests(spec), namespace, labels)
        shape, self.doubts = self.claims.of_template(shape, spec, namespace, counts or {})
        return Seat(shape.as_placeholder(), namespace, labels, role)

    def _priority(self, class_name: str) -> int:
        classes = self.priority_classes
        if not class_name:
            return min((c.value for c in classes.values() if c.global_default), default=0)
        if class_name not in classes:
            raise ValueError(f"PriorityClass {class_name} does not exist")
        return classes[class_name].value
