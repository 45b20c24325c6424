"""Which column of a user's file holds what."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from lib.data import sheets, values
from lib.errors import UserError

USUAL = {
    "passage": ("passage", "article", "context", "text", "paragraph", "dialogue"),
    "question": ("question",),
    "options": ("options", "choices", "choice"),
    "answer": ("answer", "correct_answer", "answer_key", "answerkey", "correct", "label", "key"),
    "id": ("id",),
    "multiple": ("multiple",),
}

Row = dict[str, Any]
Named = Mapping[str, str | Sequence[str]]
"""The user's own name for a role of `USUAL`, or for an option's letter."""

_LETTERED = re.compile(r"(?:(?:option|choice|answer)(?:_|(?!s)))?([a-z])")
_NUMBERED = re.compile(r"(?:\w*_)?(?:option|opt|choice|answer|ending)_?(\d\d?)")


class Unclear(UserError):
    """A file leaves open something that the user can say, or can put right by an `edit`."""

    def __init__(self, fault: str, edit: str = "", flag: str = "", argument: str = "") -> None:
        super().__init__(
            f"{fault} {edit}, or give {flag} (in Python, {argument})." if edit else fault
        )
        self.fault, self.edit, self.argument = fault, edit, argument

    @classmethod
    def column(cls, fault: str, edit: str, *roles: str) -> "Unclear":
        """The refusal that asks which columns have these roles."""
        names = {role: "NAME,NAME,…" if role == "options" else "NAME" for role in roles}
        flags = " ".join(f"--column {role}={name}" for role, name in names.items())
        return cls(fault, edit, flags, f"columns={json.dumps(names, ensure_ascii=False)}")


class Columns:
    """Finds each role's column: by the user's name for it, or else by the usual ones."""

    def __init__(self, named: Named) -> None:
        self.named: dict[str, list[str]] = {}
        for role, names in named.items():
            if (role := sheets.column(role)) not in (*USUAL, *ascii_lowercase):
                raise UserError(
                    f"A column can't be the {role!r}. Before the column's own name, put "
                    f"{', '.join(USUAL)} or an option's letter, as in passage=body."
                )
            if isinstance(names, str):
                names = names.split(",") if role == "options" else [names]
            self.named[role] = [sheets.column(name) for name in names if name]
        self.taken = {name for names in self.named.values() for name in names}
        self.header: dict[str, str] = {}  # each column's name as it was typed
        self.chosen: dict[str, str] = {}
        self.first_number: int | None = None  # 1 if the options are in option1, option2, ...

    def names(self, role: str) -> list[str]:
        """What a role's column may be called."""
        return self.named.get(role, [name for name in USUAL[role] if name not in self.taken])

    def listed(self) -> str:
        """The sentence that lists the file's columns."""
        return sheets.listed(self.header.values())

    def require(self, place: str, header: Iterable[str]) -> None:
        """Take in a file's column names, and refuse it if it lacks one that is needed."""
        self.header = {sheets.column(name): name for name in header if name}
        if absent := sorted(self.taken - set(self.header)):
            raise UserError(f"{place}: no column is called {absent[0]!r}. {self.listed()}")
        roles = [r for r in ("passage", "question") if self.header.keys().isdisjoint(self.names(r))]
        if roles:
            names = " or ".join(map(repr, roles))
            fault = f"{place}: no column is called {names}. {self.listed()}"
            raise Unclear.column(fault, "Add what is missing, rename a column", *roles)

    def choose(self, place: str, rows: list[Row]) -> None:
        """Of each role's columns, take the one that holds something."""
        for role in ("passage", "question", "answer", "id", "multiple"):
            names = [n for n in self.names(role) if any(values.filled(r.get(n)) for r in rows)]
            if len(names) > 1 and role not in names:
                either = " or ".join(repr(self.header[name]) for name in names)
                fault = f"{place}: the {role} could be in {either}. {self.listed()}"
                raise Unclear.column(fault, f"Rename the right one to {role!r}", role)
            if names:
                self.chosen[role] = names[0]

    def get(self, row: Row, role: str) -> Any:
        """A row's value for a role, or None."""
        return row.get(self.chosen.get(role, ""))

    def unused(self) -> list[str]:
        """The columns that have no role."""
        known = {*self.chosen.values(), *self.taken, *USUAL["options"], "answer"}
        names = (name for name in self.header if name not in known)
        return [
            name for name in names if not (_LETTERED.fullmatch(name) or _NUMBERED.fullmatch(name))
        ]

    def options(self, row: Row) -> list[Any]:
        """A row's options: from a list, or from lettered or numbered columns."""
        names = self.names("options")
        if "options" in self.named and len(names) != 1:
            return self._from(row, names)
        if "a" in self.named:
            names = []
        if "options" in self.named or not values.filled(row.get("a")):
            lists = (row[name] for name in names if values.filled(row.get(name)))
        else:  # beside lettered columns, `choice` is more likely what someone chose
            lists = (row[name] for name in names if name == "options" and row.get(name))
        match values.unpacked(next(lists, [])):
            case []:
                return self._spread({k: v for k, v in row.items() if k not in self.taken}, row)
            case {"text": list(texts)}:
                return texts
            case dict(lettered):
                return self._spread({sheets.column(k): v for k, v in lettered.items()}, row)
            case list(items):
                return [one.get("text", one) if isinstance(one, dict) else one for one in items]
        raise ValueError('the options are not a list. Write ["one", "two"], or use columns A, B.')

    def _spread(self, cells: Row, row: Row) -> list[Any]:
        in_order = sorted(cells, key=lambda name: not name.startswith("answer"))  # the last wins
        letters = {match[1]: name for name in in_order if (match := _LETTERED.fullmatch(name))}
        letters |= {role: names[0] for role, names in self.named.items() if names and not role[1:]}
        # A column far down the alphabet, such as `n` after A to D, is no option.
        run = "".join(x if x in letters else " " for x in ascii_lowercase).split(" " * 4)[0]
        if "a" in letters or "b" in letters:
            return self._from(row | cells, [letters.get(x, "") for x in run.rstrip()])
        numbers = {int(match[1]): name for name in cells if (match := _NUMBERED.fullmatch(name))}
        if len(numbers) < 2 or min(numbers) > 1:
            return []
        return self._from(
            cells, [numbers.get(n, "") for n in range(min(numbers), max(numbers) + 1)]
        )

    def _from(self, row: Row, names: list[str]) -> list[Any]:
        for first in (0, 1):
            if names and all(name.endswith(str(n)) for n, name in enumerate(names, first)):
                self.first_number = first
        return [row.get(name) for name in names]
