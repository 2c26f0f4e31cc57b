"""Says by brute force whether a few pods fit together. It reads only manifests."""

from model.filters import accepts, fits


def find_room(objects, pods, placed=()):
    """A node's name for each pod, or None. `placed` lists the other pods as (pod, node name).

    It tries every assignment in every order, since with pod affinity or a spread one order of
    binding may work where another does not.
    """
    nodes = objects["Node"]
    options = [[name for name in nodes if accepts(objects, pod, nodes[name])] for pod in pods]
    likeness = [repr((pod["spec"], pod["metadata"]["labels"])) for pod in pods]
    tried = set()

    def extend(chosen):
        if len(chosen) == len(pods):
            return [chosen[index] for index in range(len(pods))]
        state = tuple(sorted((likeness[index], name) for index, name in chosen.items()))
        if state in tried:
            return None
        tried.add(state)
        others = [*placed, *((pods[index], name) for index, name in chosen.items())]
        for index, pod in enumerate(pods):
            for name in options[index] if index not in chosen else ():
                if fits(objects, pod, nodes[name], others) and (
                    found := extend(chosen | {index: name})
                ):
                    return found
        return None

    return extend({}) if all(options) else None
