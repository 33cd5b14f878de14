"""A budget of memory, shared so that neither large claims nor one team can take all of it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

_SMALL_AT_ONCE = 4  # The pool for small claims holds at least this many.


class Pool:
    """Half of it is kept in equal shares, one for each team. The rest goes to who asks first."""

    def __init__(self, capacity: int, teams: Collection[str]) -> None:
        self.capacity, self._teams = capacity, teams
        self.held: Counter[str] = Counter()

    @property
    def used(self) -> int:
        return self.held.total()

    def kept_from(self, team: str) -> int:
        """Count the bytes of the other teams' shares that they do not use."""
        others = (other for other in self._teams if other != team)
        share = self.capacity // (2 * max(len(self._teams), 1))
        return sum(max(share - self.held[other], 0) for other in others)


@dataclass(eq=False)
class Claim:
    team: str
    size: int = 0
    pool: Pool | None = None

    def move(self, pool: Pool | None, size: int) -> None:
        """Hold this much of that pool, whether or not it has the room."""
        if self.pool is not None:
            self.pool.held[self.team] -= self.size
        self.pool, self.size = pool, size
        if pool is not None:
            pool.held[self.team] += size


class Budget:
    """A main pool, and one that only small claims may use."""

    def __init__(self, main: int, small: int, teams: Collection[str]) -> None:
        self.main, self.small = Pool(main, teams), Pool(small, teams)

    @property
    def used(self) -> int:
        return self.main.used + self.small.used

    def pool_for(self, claim: Claim, size: int, may_borrow: bool) -> Pool | None:
        """Find where a claim can have this size.

        With `may_borrow`, a team's only claim on a pool may take the other teams' idle shares too.
        """
        is_small = size * _SMALL_AT_ONCE <= self.small.capacity
        for pool in (self.small, self.main) if is_small else (self.main,):
            own = claim.size if claim.pool is pool else 0
            borrows = may_borrow and pool.held[claim.team] == own
            kept = 0 if borrows else pool.kept_from(claim.team)
            if size <= pool.capacity - pool.used + own - kept:
                return pool
        return None
