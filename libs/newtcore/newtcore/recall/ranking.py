"""Messages are ranked by BM25, with extra credit for query words in the messages around them.

A message in a conversation depends on its neighbours: the answer "Peanuts." does not repeat the question.
"""

import heapq
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import chain, islice, zip_longest

# A term's postings map the position of each message that has it to its `weight` there.
Postings = dict[int, int]
Pause = Callable[[], Awaitable[None]]

_SATURATION = 1.2  # This is BM25's k1.
_LENGTH_EFFECT = 0.3  # This is BM25's b.
_LONG = 100  # Up to this many terms, length does not count against a message, since a longer one says more.
_SIMILAR = 0.5
# A message gets this share of a term's score from the message at this distance from it.
_FROM_NEIGHBOUR = dict.fromkeys(range(-8, 9), 0.3) | {-2: 0.5, -1: 0.6, 0: 1, 1: 0.4, 2: 0.4}
_SHORTLIST = 100
_SLICE = 5000


def weight(count: int, length: int) -> int:
    """Rate from 1 to 100 how much a term matters to a message of `length` terms that has it `count` times."""
    damping = _SATURATION * (1 + _LENGTH_EFFECT * max(length / _LONG - 1, 0))
    return math.ceil(100 * count / (count + damping))


class Matches:
    """This collects the messages that have one term of a query, and those that have another form of it."""

    def __init__(self) -> None:
        self.exact: Postings = {}
        self.similar: Postings = {}

    def scored(self, entries: int) -> list[tuple[Postings, float]]:
        """Return the messages that have the term itself, and those that have another form of it.

        Each group comes with a multiplier for its weights: higher for a rare term, and lower for other forms.
        """

        def rarity(count: int) -> float:
            return math.log((entries + 1) / (min(count, entries) + 0.5))

        both = len(self.exact) + len(self.similar)
        return [(self.exact, rarity(len(self.exact))), (self.similar, _SIMILAR * rarity(both))]


async def rank(query: Sequence[Matches], entries: int, pause: Pause) -> list[int]:
    """Return the positions of the best messages, best first. Each has a query term, and newer wins a tie."""
    terms = [[kind for kind in matches.scored(entries) if kind[0]] for matches in query]
    every = sorted(chain.from_iterable(terms), key=lambda kind: len(kind[0]))
    best = await _shortlist(every, pause)
    ranked, near = _around(best, 2), _around(best, 2 + max(_FROM_NEIGHBOUR))
    scores = dict.fromkeys(chain.from_iterable(postings.keys() & ranked for postings, _ in every), 0.0)
    for kinds in terms:
        # A message gets only its best credit for each term, whether that is its own or a neighbour's.
        credit: dict[int, float] = {}
        for postings, worth in kinds:
            # A term that is everywhere, such as a name, says nothing about the messages around it.
            shares = {0: 1} if len(postings) > max(entries // 10, 20) else _FROM_NEIGHBOUR
            for seq in postings.keys() & near:
                score = worth * postings[seq]
                for step, share in shares.items():
                    if share * score > credit.get(seq - step, 0):
                        credit[seq - step] = share * score
        for seq in credit.keys() & scores.keys():
            scores[seq] += credit[seq]
        await pause()
    return sorted(scores, key=lambda seq: (scores[seq], seq), reverse=True)


async def _shortlist(rarest_first: Iterable[tuple[Postings, float]], pause: Pause) -> list[int]:
    """Return the messages that score highest without credit from their neighbours."""
    own: dict[int, float] = {}
    for postings, worth in rarest_first:
        # Scanning a very common term is slow, and seldom adds a message once the shortlist is full. So such a
        # term then adds only to the scores of the messages already found.
        only_known = len(postings) > _SLICE and len(own) >= _SHORTLIST
        seqs = iter(own if only_known else postings)
        while some := list(islice(seqs, _SLICE)):
            for seq in some:
                own[seq] = own.get(seq, 0) + worth * postings.get(seq, 0)
            await pause()
    best: list[tuple[float, int]] = []
    # Going from the newest to the oldest means that few later pairs displace one in the heap.
    pairs = zip(reversed(own.values()), reversed(own), strict=True)
    for _ in range(0, len(own), _SLICE):
        best = heapq.nlargest(_SHORTLIST, chain(best, islice(pairs, _SLICE)))
        await pause()
    return [seq for _, seq in best]


def _around(seqs: Iterable[int], reach: int) -> set[int]:
    return set(chain.from_iterable(range(seq - reach, seq + reach + 1) for seq in seqs))


def interleave(rankings: Sequence[Sequence[int]]) -> list[int]:
    """Merge the rankings of several queries, so that each query's best hits are kept."""
    return list(dict.fromkeys(seq for seqs in zip_longest(*rankings) for seq in seqs if seq is not None))
