"""Read lme4's formulas: `+`, `*`, `:`, `/`, parentheses, `1`, `factor(x)`, backticked names and `(1|group)`."""

import re
from dataclasses import dataclass

from echolake.schemas.problems import InputError

Term = tuple[str, ...]

NAME = r"`[^`]+`|(?:[^\W\d]|\.)[\w.]*"
EXAMPLE = "Write it like 'y ~ a*b + (1|participant)'."


@dataclass(frozen=True)
class Formula:
    text: str
    response: str
    fixed: list[Term]  # in R's order: main effects first, without the intercept
    random: list[Term]
    variables: list[str]  # of the fixed terms, as they first appear
    factors: set[str]  # the names inside factor()

    def written(self, name: str) -> str:
        return f"factor({name})" if name in self.factors else name


def parse(text: str) -> Formula:
    """Expand a formula into its terms.

    >>> formula = parse("y ~ a*b + (1|school/pupil)")
    >>> formula.fixed, formula.random
    ([('a',), ('b',), ('a', 'b')], [('school',), ('school', 'pupil')])
    """
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, not {type(text).__name__}. {EXAMPLE}")
    return _Parser(text).formula()


def _distinct(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[str], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(first.values())


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return [one + other for one in left for other in right]


class _Parser:
    """Recursive descent with R's precedence. The empty term is the intercept."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = ["", *reversed(re.findall(rf"{NAME}|\d+|\S", text))]
        self.random: list[Term] = []
        self.mentions: list[tuple[str, bool]] = []  # each name, and whether it is inside factor()

    def formula(self) -> Formula:
        response = self.name()
        self.expect("~")
        terms = self.sum()
        self.expect("")
        if not self.random:
            raise self.fault("there is no random term. Add one, such as '+ (1|participant)'.")
        if any(response in term for term in terms + self.random):
            raise self.fault(f"the response '{response}' is also on the right. Remove it there.")
        variables = list(dict.fromkeys(name for name, _ in self.mentions))
        factors = {name for name, wrapped in self.mentions if wrapped}
        if both := [name for name in variables if name in factors and (name, False) in self.mentions]:
            raise self.fault(f"'{both[0]}' occurs both with and without factor(). Write it one way.")
        fixed = sorted((tuple(sorted(term, key=variables.index)) for term in terms if term), key=len)
        return Formula(self.text, response, fixed, _distinct(self.random), variables, factors)

    def sum(self) -> list[Term]:
        terms = self.product()
        while self.take("+"):
            terms = _distinct(terms + self.product())
        return terms

    def product(self) -> list[Term]:
        terms = self.interaction()
        while operator := self.take("*") or self.take("/"):
            right = self.operand(terms, self.interaction())
            added = right + _crossed(terms, right) if operator == "*" else _crossed([sum(terms, ())], right)
            terms = _distinct(terms + added)
        return terms

    def interaction(self) -> list[Term]:
        terms = self.atom()
        while self.take(":"):
            terms = _distinct(_crossed(terms, self.operand(terms, self.atom())))
        return terms

    def operand(self, left: list[Term], right: list[Term]) -> list[Term]:
        if not left or not right:
            raise self.fault("a random term cannot be part of an interaction. Add it with '+'.")
        if len(left) * len(right) > 1000:
            raise self.fault("there are over a thousand interactions. Cross fewer columns.")
        return right

    def atom(self) -> list[Term]:
        if self.take("1"):
            return [()]
        if self.take("("):
            return self.bracket()
        name = self.name()
        if wrapped := bool(self.take("(")):
            if name != "factor":
                raise self.fault(f"the function '{name}' is not supported. Compute it as a column of the table.")
            name = self.name()
            self.expect(")")
        self.mentions.append((name, wrapped))
        return [(name,)]

    def bracket(self) -> list[Term]:
        slopes = self.fault("random slopes are not supported. Use intercepts: (1|group) + (1|group:factor).")
        if self.tokens[-1] == "0" and "|" in self.tokens:
            raise slopes
        terms = self.sum()
        if self.take("|"):
            if terms != [()]:
                raise slopes
            fixed = len(self.mentions)
            groups, terms = self.sum(), []
            del self.mentions[fixed:]
            if not groups or () in groups:
                raise self.fault(f"a random term needs a column after '|'. {EXAMPLE}")
            self.random += groups
        self.expect(")")
        return terms

    def name(self) -> str:
        if not re.fullmatch(NAME, self.tokens[-1]):
            raise self.unexpected("a column's name")
        return self.tokens.pop().strip("`")

    def take(self, token: str) -> str:
        return self.tokens.pop() if self.tokens[-1] == token else ""

    def expect(self, token: str) -> None:
        if self.tokens[-1] != token:
            raise self.unexpected(f"'{token}'" if token else "'+'")
        self.tokens.pop()

    def unexpected(self, wanted: str) -> InputError:
        found = self.tokens[-1]
        if found in ("0", "-"):
            return self.fault(
                "the intercept and terms cannot be removed. Leave out '0' and '-', and list the terms to keep. "
                "Put a name that holds '-' in backticks."
            )
        place = f"'{found}'" if found else "the end"
        return self.fault(
            f"expected {wanted} but found {place}. {EXAMPLE} "
            "Put unusual names in backticks, and compute transformations as columns."
        )

    def fault(self, message: str) -> InputError:
        return InputError(f"Formula '{self.text}': {message}")
