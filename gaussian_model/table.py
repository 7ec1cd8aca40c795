"""Every tensor with one row per Gaussian, kept in lockstep."""

from collections.abc import Iterator, Mapping
from enum import Enum

import torch
from torch import Tensor

from utils.device_memory import is_crowded


class NewRows(Enum):
    """How a column's appended rows start."""

    INHERIT = "inherit"  # as their parent's
    ZERO = "zero"


class GaussianTable(Mapping[str, Tensor]):
    """Named, contiguous columns of one length. Values may change in place; only `rearrange` changes the rows."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device
        self.generation = 0  # counts the rearrangements, so that work begun before one can tell
        self._columns: dict[str, Tensor] = {}
        self._new_rows: dict[str, NewRows] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]

    def __contains__(self, name: object) -> bool:  # Mapping's own raises and catches, several times in each step
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        """The number of columns; `count` is the number of rows."""
        return len(self._columns)

    def add_column(self, name: str, values: Tensor, new_rows: NewRows = NewRows.INHERIT) -> None:
        if name in self._columns:
            raise ValueError(f"the table already has a column '{name}'")
        if len(values) != self.count:
            raise ValueError(f"column '{name}' has {len(values)} rows; the table has {self.count}")
        self._columns[name], self._new_rows[name] = values.detach().to(self.device).contiguous(), new_rows

    def new_rows(self, name: str) -> NewRows:
        return self._new_rows[name]

    def clear(self) -> None:
        self._columns, self._new_rows, self.count = {}, {}, 0

    def state(self) -> dict[str, Tensor]:
        return {f"{self._new_rows[name].value}/{name}": column for name, column in self._columns.items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """In place of all rows and columns."""
        self._columns, self._new_rows, self.count = {}, {}, len(next(iter(state.values())))
        self.generation += 1
        for key, column in state.items():
            new_rows, _, name = key.partition("/")
            self.add_column(name, column, NewRows(new_rows))

    def rearrange(self, keep: Tensor, parents: Tensor | None = None, given: Mapping[str, Tensor] | None = None) -> None:
        """Keep the rows `keep`, in that order, and append one for each row in `parents`; both hold indices.

        `given` holds the appended rows of the columns that it names. Columns are rebuilt one at a time, so this needs
        spare memory for the widest only.
        """
        given = given or {}
        sources = keep if parents is None else torch.cat([keep, parents])
        for name, rows in given.items():
            expected = (len(sources) - len(keep), *self._columns[name].shape[1:])
            if rows.shape != expected:
                raise ValueError(f"the new rows of '{name}' have shape {list(rows.shape)}; expected {list(expected)}")
        if len(sources) == 0:
            raise ValueError("a table cannot be left without rows")
        lowest, highest = torch.stack(sources.aminmax()).tolist()
        if lowest < 0 or highest >= self.count:
            raise ValueError(f"rows {lowest} to {highest} were asked for; the table has {self.count}")

        is_tight = is_crowded(sources.device)
        for name in self._columns:
            column = self._columns[name] = self._columns[name].index_select(0, sources)
            if is_tight:  # or a small tensor would settle in the old column's block, which no wider column fits again
                torch.cuda.empty_cache()
            if name in given:
                column[len(keep) :] = given[name]
            elif self._new_rows[name] is NewRows.ZERO:
                column[len(keep) :] = 0
        self.count = len(sources)
        self.generation += 1
