"""This queue shares slots among groups by their weights, and within each group among its members."""

from collections import Counter, OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")
Path = tuple[str, ...]  # A path names a waiter's groups, the outermost first. All paths have the same length.


class FairQueue(Generic[T]):
    def __init__(self, held: Counter[Path], path: Path = ()) -> None:
        """`held` counts the slots that each group holds. The caller keeps it up to date."""
        self._held = held
        self._path = path
        self._groups: OrderedDict[str, FairQueue[T]] = OrderedDict()
        self._items: deque[T] = deque()
        self._weight: float = 1
        self.size = 0

    def add(self, path: Path, item: T, weights: tuple[float, ...]) -> None:
        """Queue the item. `path` names its groups from the outermost in, and `weights` has their weights."""
        self.size += 1
        if not path:
            self._items.append(item)
            return
        if path[0] not in self._groups:
            self._groups[path[0]] = FairQueue(self._held, (*self._path, path[0]))
        group = self._groups[path[0]]
        group._weight = weights[0]
        group.add(path[1:], item, weights[1:])

    def remove(self, path: Path, item: T) -> None:
        self.size -= 1
        if not path:
            self._items.remove(item)
            return
        group = self._groups[path[0]]
        group.remove(path[1:], item)
        if not group.size:
            del self._groups[path[0]]

    def pop(self) -> tuple[Path, T]:
        """Take a waiter of the group that holds the fewest slots for its weight. Equal groups take turns."""
        self.size -= 1
        if self._items:
            return self._path, self._items.popleft()
        name = self._next_group()
        group = self._groups.pop(name)
        if group.size > 1:
            self._groups[name] = group
        return group.pop()

    def ahead_of(self, path: Path) -> int:
        """Estimate how many waiters would be served before a new one of this group."""
        if not path:
            return self.size
        own = self._groups.get(path[0])
        inside = own.ahead_of(path[1:]) if own else 0
        return inside + sum(
            min(group.size, inside + 1) for group in self._groups.values() if group is not own
        )

    def _next_group(self) -> str:
        shares = {}
        for name, group in self._groups.items():
            shares[name] = self._held[*self._path, name] / group._weight
            # A group that holds no slot cannot be beaten, so stop here. The search is thus bounded by the
            # number of slots.
            if not shares[name]:
                break
        return min(shares, key=shares.__getitem__)
