"""Splits a graph into kernels: each node starts alone, and neighbours merge while they can."""

import heapq
from collections.abc import Callable, Iterable, Sequence

from gc_backend.core.limits import Limits
from gc_backend.fusion.dataflow import Node
from gc_backend.fusion.splice import UnfusableError, root_of, splice
from gc_backend.kernels.job import Job


class Group:
    """The nodes of one kernel, in program order, and their job."""

    def __init__(self, nodes: list[Node], job: Job) -> None:
        self.nodes, self.job = nodes, job
        self.root = root_of(nodes)
        self.position = nodes[-1].position

    def __lt__(self, other: "Group") -> bool:
        return self.position < other.position


def group(nodes: Sequence[Node], limits: Limits) -> list[Group]:
    """The kernels of a graph, in an order in which they can run."""
    groups = _Groups(nodes, limits)
    # Epilogues come first, since they cost a root nothing. Then go the values that need no memory
    # at all, and last those that leave their kernel as further outputs.
    for node in nodes:
        if node.is_elementwise:
            groups.grow(node, lambda own: groups.rooted(groups.producers(own)))
    for node in reversed(nodes):
        groups.grow(node, groups.private_producers)
    for node in nodes:
        groups.grow(node, lambda own: groups.producers(own) + groups.siblings(own))
    return groups.in_order()


class _Groups:
    def __init__(self, nodes: Sequence[Node], limits: Limits) -> None:
        self._limits = limits
        self._of = {node: Group([node], node.job) for node in nodes}
        self._refused: set[frozenset[Group]] = set()
        self._followers: dict[Node, list[Node]] = {node: [] for node in nodes}
        #: For each elementwise node, the last one before it that reads the same values.
        self._siblings: dict[Node, list[Node]] = {node: [] for node in nodes}
        last_reader: dict[object, Node] = {}
        for node in nodes:
            for needed in node.needs:
                self._followers[needed].append(node)
            for read in node.reads if node.is_elementwise else ():
                if read.value.layout.size == node.output.layout.size:
                    self._siblings[node].append(last_reader.get(read, node))
                    last_reader[read] = node

    def producers(self, own: Group) -> list[Group]:
        """The other groups whose results this one reads, the latest first."""
        return self._others(own, (w for n in own.nodes for read in n.reads for w in read.writers))

    def rooted(self, groups: list[Group]) -> list[Group]:
        return [each for each in groups if not each.root.is_elementwise]

    def private_producers(self, own: Group) -> list[Group]:
        """The elementwise producers that nothing else reads."""
        return [
            other
            for other in self.producers(own)
            if other.root.is_elementwise
            and not any(node.is_result for node in other.nodes)
            and all(self._of[r] in (own, other) for node in other.nodes for r in node.readers)
        ]

    def siblings(self, own: Group) -> list[Group]:
        return self._others(own, (each for node in own.nodes for each in self._siblings[node]))

    def grow(self, node: Node, candidates: Callable[[Group], list[Group]]) -> None:
        """Merge the node's group with its candidates until none is left that fits."""
        while any(self._merge(self._of[node], other) for other in candidates(self._of[node])):
            pass

    def in_order(self) -> list[Group]:
        after = {each: self._following(each) for each in dict.fromkeys(self._of.values())}
        waiting = dict.fromkeys(after, 0)
        for followers in after.values():
            for follower in followers:
                waiting[follower] += 1
        ready, order = sorted(each for each, count in waiting.items() if not count), []
        while ready:
            order.append(heapq.heappop(ready))
            for follower in after[order[-1]]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, follower)
        return order

    def _merge(self, a: Group, b: Group) -> bool:
        pair = frozenset((a, b))
        if pair in self._refused or not (a.root.is_elementwise or b.root.is_elementwise):
            return False
        nodes = sorted(a.nodes + b.nodes, key=lambda node: node.position)
        try:
            merged = Group(nodes, splice(nodes, self._limits))
        except UnfusableError:
            self._refused.add(pair)
            return False
        if self._has_detour(a, b):
            return False
        self._of.update(dict.fromkeys(nodes, merged))
        return True

    def _has_detour(self, a: Group, b: Group) -> bool:
        """Whether some third group must run after one of the two and before the other."""
        pending = [each for each in self._following(a) + self._following(b) if each not in (a, b)]
        seen = set(pending)
        while pending:
            for follower in self._following(pending.pop()):
                if follower in (a, b):
                    return True
                if follower not in seen:
                    seen.add(follower)
                    pending.append(follower)
        return False

    def _following(self, own: Group) -> list[Group]:
        return self._others(own, (each for node in own.nodes for each in self._followers[node]))

    def _others(self, own: Group, nodes: Iterable[Node]) -> list[Group]:
        return sorted({self._of[node] for node in nodes} - {own}, reverse=True)
