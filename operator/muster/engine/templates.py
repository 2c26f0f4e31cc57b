"""Seats for pods that do not exist yet, completed as the API server would complete the pod."""

from msgspec.structs import replace

from muster.api.crds import Role
from muster.api.objects import Container, PodSpec, PodTemplate, ResourceRequirements
from muster.api.requests import effective_requests
from muster.engine.pod import Seat
from muster.engine.shape import read_shape
from muster.engine.world import World


class TemplateError(ValueError):
    """No pod could be made from this template."""


def template_seat(world: World, namespace: str, template: PodTemplate) -> Seat:
    spec = replace(template.spec, priority=_priority(world, template.spec.priority_class_name))
    if spec.runtime_class_name:
        runtime = world.runtime_classes.get(spec.runtime_class_name)
        if runtime is None:
            raise TemplateError(f"RuntimeClass {spec.runtime_class_name} does not exist")
        spec = replace(
            spec,
            overhead=runtime.overhead.pod_fixed,
            node_selector=spec.node_selector | runtime.scheduling.node_selector,
            tolerations=spec.tolerations + runtime.scheduling.tolerations,
        )
    return _seat(world, spec, namespace, template.metadata.labels, "")


def never_preempts(world: World, template: PodTemplate) -> bool:
    named = world.priority_classes.get(template.spec.priority_class_name)
    return "Never" in (template.spec.preemption_policy, named and named.preemption_policy)


def role_seat(
    world: World, role: Role, namespace: str, labels: dict[str, str], priority: int
) -> Seat:
    spec = PodSpec(
        containers=(Container(resources=ResourceRequirements(requests=role.resources or {})),),
        node_selector=role.node_selector,
        tolerations=role.tolerations,
        affinity=role.affinity,
        topology_spread_constraints=role.topology_spread_constraints,
        priority=priority,
    )
    return _seat(world, spec, namespace, labels | role.labels, role.name)


def _seat(world: World, spec: PodSpec, namespace: str, labels: dict[str, str], role: str) -> Seat:
    defaults = {
        name: amount
        for limits in world.limit_ranges.values()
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
    return Seat(shape.as_placeholder(), namespace, labels, role)


def _priority(world: World, class_name: str) -> int:
    classes = world.priority_classes
    if not class_name:
        return min((c.value for c in classes.values() if c.global_default), default=0)
    if class_name not in classes:
        raise TemplateError(f"PriorityClass {class_name} does not exist")
    return classes[class_name].value
