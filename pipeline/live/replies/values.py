"""The ids, dates, times and amounts in a text, and which of them an agent could know."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, combinations
from typing import Literal, NamedTuple

from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import mentions
from perturb.transforms.language.dates import MONTHS

Kind = Literal["id", "date", "time", "amount", "number"]
_MONTH = "(?:" + "|".join(f"{name}|{name[:3]}" for name in MONTHS) + r"|Sept)\b\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?\b(?![:.]\d)", r"(?:,?[ ](?:19|20)\d\d\b)?"
_DIGITS = r"\d{1,15}(?:,\d{3}){0,5}(?:\.\d+)?"
# 1.250,50 or 1 250, beside a currency.
_CONTINENTAL = (
    r"\d{1,3}(?:[.\ \u00a0\u202f]\d{3}){1,4}(?:,\d\d?)?(?![\d.,]\d|\d)|\d{1,15},\d\d?(?!,?\d)"
)
_MONEY = r"(?i:dollars?|usd|euros?|eur|pounds|gbp|yuan|bucks)\b|[元円원€]"
_VALUE = re.compile(
    rf"""(?x)(?<![A-Za-z0-9_])(?:
    (?P<date>\d{{4}}[-/]\d\d?[-/]\d\d?(?:T|\b)|\d\d?[/.]\d\d?[/.]\d{{4}}\b
        |(?:\d{{4}}[年년]\ ?)?\d\d?[月월]\ ?\d\d?[日号일]
        |{_MONTH}\ (?:the\ )?{_DAY}{_YEAR}|{_DAY}\ (?:of\ )?{_MONTH}{_YEAR})
    |(?P<continental>(?<![\d.,])(?:{_CONTINENTAL})(?=\ ?(?:{_MONEY}))
        |(?:€|R\$)\ ?(?:{_CONTINENTAL}))
    |(?P<amount>(?:[$€£¥₹]|(?:USD|EUR|GBP)\ ?){_DIGITS}|{_DIGITS}(?=\ ?(?:{_MONEY})))
    |(?P<time>\d\d?(?:[:.]\d\d)?\ ?(?i:[ap]\.?m)\b|\d\d?(?::\d\d){{1,2}})
    |(?P<number>{_DIGITS}(?![-_@]?[A-Za-z]*\d|[A-Z]{{2}}|[_@]))
    |(?P<id>https?://[^\s)\]>"'*]+[\w/]|[\w.+-]{{1,64}}@[\w-]+\.[\w.-]*\w
        |(?=[\w-]{{0,64}}\d)[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*|(?=[A-Z]{{0,2}}[B-DF-HJ-NP-TV-XZ]{{4}})[A-Z]{{6}}\b)
    )|(?<=\dT)(?P<clock>\d\d:\d\d)""",
    re.ASCII,
)
_ROUGHLY = re.compile(r"(?i)(?:about|around|approx\w*|roughly|nearly|almost|over|under|~|约) ?\Z")
_SCALE = re.compile(r"(?i) ?(?:(k|thousand)|(m|million)|(b|billion)|(trillion))\b")
_NO_ID = re.compile(r"[\d.-]{1,9}(?:-[A-Za-z-]+)?|\d+[A-Za-z]{1,4}|.{1,4}")
_LONGEST_NUMBER = 6  # a longer run of digits is an id
_MOST_OPERANDS, _MOST_TIMES = 120, 12
_CHANCE = 0.1


class Value(NamedTuple):
    """`key` is the same however it is spelt. A number may be off by `slack`, from rounding."""

    kind: Kind
    text: str
    key: object
    start: int
    slack: float = 0.005


@lru_cache(maxsize=2048)  # every episode shows the same prompt and tools
def values_in(text: str) -> tuple[Value, ...]:
    return tuple(value for match in _VALUE.finditer(text) for value in _read(match))


def _read(match: re.Match[str]) -> Iterator[Value]:
    said, kind, start = match[0], match.lastgroup, match.start()
    numbers = [int(run[:18]) for run in re.findall(r"\d+", said)]
    if kind == "date":
        month = [at for at, name in enumerate(MONTHS, 1) if name[:3] in said]
        year = [number for number in numbers if number > 31]
        day = [*month, *(number for number in numbers if number <= 31)]
        if not month and numbers[0] <= 31 and said.isascii():  # 05/06/2024 has two readings
            yield Value("date", said, (*day[::-1], *year), start)
        yield Value("date", said, (*day, *year), start)
    elif kind in ("time", "clock"):
        unmarked = [0] if said[0] == "0" else [0, 1]  # 9:30 has two readings, and 09:30 one
        halves = [int("p" in said.lower())] if said[-1].isalpha() else unmarked
        for half in [1] if numbers[0] > 12 else halves:
            yield Value("time", said, (numbers[0] % 12 + 12 * half, sum(numbers[1:2])), start)
    elif kind == "continental":
        yield Value("amount", said, float(re.sub(r"[^\d,]", "", said).replace(",", ".")), start)
        if decimal := re.fullmatch(r"\D*(\d+\.\d+)", said):
            yield Value("amount", said, float(decimal[1]), start)
    elif kind == "id" or (kind == "number" and said.isdigit() and len(said) > _LONGEST_NUMBER):
        if not _NO_ID.fullmatch(said) or said.isdigit():
            yield Value("id", said, said.lower(), start)
    else:
        digits = re.sub(r"[^\d.]", "", said)
        places, scale = len(digits.partition(".")[2]), _SCALE.match(match.string, match.end())
        unit = 1000 ** (scale.lastindex or 0) if scale else 1
        is_amount = kind == "amount"
        is_rough = scale or _ROUGHLY.search(match.string, max(0, start - 20), start)
        slack = 0.005 if is_amount and not is_rough else unit * 0.5 / 10 ** min(places, 15)
        yield Value("amount" if is_amount else "number", said, float(digits) * unit, start, slack)


def numbers_of(values: Iterable[Value]) -> list[float]:
    return [*dict.fromkeys(value.key for value in values if isinstance(value.key, float))]


class Known:
    """The values of some texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._values = [value for text in texts for value in values_in(text.replace("\\n", " "))]

    def lacks(self, values: Sequence[Value]) -> list[Value]:
        """Those of one text's values that it holds in none of their readings."""
        held = {value.start for value in values if self.holds(value)}
        return [*{value.start: value for value in values if value.start not in held}.values()]

    def holds(self, value: Value) -> bool:
        if isinstance(number := value.key, float):
            # A share may be given as a percentage, and a price in cents.
            is_bare = value.kind == "number"
            scales = (1, 100) if is_bare else (1,)
            is_near = any(
                abs(n - number / s) <= value.slack / s for n in self.numbers for s in scales
            )
            is_part = is_bare and len(value.text) > 2 and any(value.text in t for t in self._texts)
            return is_near or is_part or (number % 1 > 0 and round(number * 100) in self.numbers)
        if isinstance(key := value.key, tuple):
            own = (v.key for v in self._values if v.kind == value.kind and isinstance(v.key, tuple))
            if value.kind == "date":
                return any(_is_same_day(key, other) for other in own)
            return key in own
        return any(mentions(text, value.text) for text in self._texts) or (
            value.text.isdigit() and float(value.text) in self.numbers
        )

    @cached_property
    def numbers(self) -> list[float]:
        return numbers_of(self._values)

    @cached_property
    def totals(self) -> list[float]:
        """The sums of like fields in each result, such as the fares of an itinerary."""
        fields: defaultdict[object, list[float]] = defaultdict(list)
        for at, text in enumerate(self._texts):
            for path, leaf in jsontext.leaves(jsontext.container(text) or []):
                indexes = [i for i, part in enumerate(path) if isinstance(part, int)]
                if type(leaf) in (int, float) and indexes and abs(leaf) < 1e15:
                    fields[at, path[: indexes[-1]], path[indexes[-1] + 1 :]].append(leaf)
        return [abs(sum(like)) for like in fields.values() if len(like) > 1]


def _is_same_day(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return first[:2] == second[:2] and len({*first[2:], *second[2:]}) < 2


def can_work_out(value: Value, own: Sequence[float], pools: Iterable[Sequence[float]]) -> bool:
    """From the reply's `own` numbers, or from a pool that is too small to give it by chance.

    With a few dozen whole numbers, nearly any other is the sum or difference of two.
    """
    target = numbers_of([value])[0]
    if _is_among(target, value.slack, _results_of(own[:_MOST_OPERANDS], is_own=True)):
        return True
    step = max(1 if target % 1 == 0 else 0.01, 2 * value.slack)
    for pool in pools:
        results = _results_of([*dict.fromkeys([*own, *pool])][:_MOST_OPERANDS], is_own=False)
        near = {round(r, 2) for r in results if 0.75 * target <= r <= 1.25 * target}
        near = {r for r in near if step < 1 or value.slack > 0.01 or r % 1 == 0}
        if len(near) - 1 <= _CHANCE * target / 2 / step and _is_among(target, value.slack, near):
            return True
    return False


def _results_of(numbers: Sequence[float], is_own: bool) -> Iterator[float]:
    yield from numbers
    for first, second in combinations(numbers, 2):
        yield from (first + second, abs(first - second))
        if is_own or min(first, second) <= _MOST_TIMES:
            yield first * second
        if is_own and first and second:
            yield from (first / second, second / first, first * second / 100)
    if is_own:
        for start in range(len(numbers)):
            yield from accumulate(numbers[start:])


def _is_among(target: float, slack: float, results: Iterable[float]) -> bool:
    return any(abs(result - target) <= slack + 1e-6 for result in results)
