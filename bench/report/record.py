"""Looks up the recorded times, and compares xorlane with its peers."""

from dataclasses import dataclass

from ..case import FAMILIES, cases_of
from ..results import FLOOR, OURS, OURS_DEPENDENT, PYTORCH, Result


@dataclass(frozen=True)
class Comparison:
    """One case of a family. The times are in microseconds."""

    case: str
    floor: float
    ours: float
    ours_dependent: float
    pytorch: float
    peers: list[Result]

    def speed_up_over(self, peer: Result) -> float:
        """Uses xorlane's time with dependent launch exactly where the peer uses it."""
        return peer.microseconds / (self.ours_dependent if peer.dependent_launch else self.ours)

    @property
    def fastest_peer(self) -> Result:
        return min(self.peers, key=self.speed_up_over)

    @property
    def speed_up(self) -> float:
        return self.speed_up_over(self.fastest_peer)


class Record:
    def __init__(self, results: list[Result]) -> None:
        self.results = results
        self._suites: dict[str, dict[str, dict[str, Result]]] = {}
        for result in results:
            self._suites.setdefault(result.suite, {}).setdefault(result.case, {})[result.contender] = result

    def times(self, suite: str) -> dict[str, dict[str, float]]:
        """Microseconds by case, and then by contender."""
        return {
            case: {name: result.microseconds for name, result in results.items()}
            for case, results in self._suites.get(suite, {}).items()
        }

    @property
    def families(self) -> dict[str, str]:
        """The title of each family that has been recorded, by its name."""
        return {family: title for family, title in FAMILIES.items() if family in self._suites}

    def comparisons(self, family: str) -> list[Comparison]:
        """In the order of the family's file. A case that has not been recorded yet is left out."""
        recorded, comparisons = self._suites.get(family, {}), []
        for case in cases_of(family):
            if results := recorded.get(case.name):
                times = (results[name].microseconds for name in (FLOOR, OURS, OURS_DEPENDENT, PYTORCH))
                floor, ours, dependent, pytorch = times
                peers = [result for result in results.values() if result.is_peer]
                comparisons.append(Comparison(case.name, floor, ours, dependent, pytorch, peers))
        return comparisons

    def contested(self, family: str) -> list[Comparison]:
        """The cases that count in a family's mean speed-up.

        A peer from another run has no time for a newer case, which would then look far ahead of its peers.
        """
        cases = self.comparisons(family)
        if not any(peer.another_run for case in cases for peer in case.peers):
            return cases
        return [case for case in cases if any(peer.contender != PYTORCH for peer in case.peers)]
