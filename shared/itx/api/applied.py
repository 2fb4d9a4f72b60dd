"""The server's record of what each set-up has created with `itx apply`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from itx.api.budgets import MAX_BUDGETS
from itx.api.caller import Caller
from itx.api.procedure import Done, Nothing, procedure
from itx.api.settings import MAX_PRESETS
from itx.contexts.registry import MAX_DEFINITIONS, Registry
from itx.platform.errors import ItxError
from itx.platform.ids import NAME
from itx.platform.records import Input, Record
from itx.platform.store import Store, put
from itx.platform.table import Delete, Key

MAX_SETUPS = 100


class Ledger(Input):
    name: str = Field(pattern=NAME.pattern, description="The set-up's name.")
    owns: list[Annotated[str, Field(max_length=5_000)]] = Field(
        max_length=10_000, description="Each as its kind and its name: `preset on-call`."
    )


class Applied(Record):
    ledgers: list[Ledger]
    builtins: list[str]
    """The names of the built-in capabilities, including those that only agents have."""
    defined: list[str] = []
    """The names of the project's own capabilities, including those that a process provides."""
    limits: dict[str, int]
    """How many of a kind the project may hold."""


@dataclass(frozen=True)
class AppliedProcedures:
    store: Store
    registry: Registry
    feature_limits: Mapping[str, int]
    """How many a project may hold of each kind that a feature adds."""

    @procedure("applied.get", "GET /applied")
    def get(self, caller: Caller, _: Nothing) -> Applied:
        """What each set-up has applied, which is all that it may prune."""
        return Applied(
            ledgers=[row.value for row in self.store.query(_partition(caller.project), Ledger)],
            builtins=sorted(self.registry.catalogue.builtins),
            defined=sorted(self.registry.scope(caller.project).context.definitions),
            limits={
                "capability": MAX_DEFINITIONS,
                "preset": MAX_PRESETS,
                "budget of": MAX_BUDGETS,
                **self.feature_limits,
            },
        )

    @procedure("applied.put", "PUT /applied/{name}", audit="name")
    def put(self, caller: Caller, args: Ledger) -> Done:
        """Record what a set-up owns. An empty list gives it all up, and deletes nothing."""
        key = Key(_partition(caller.project), args.name)
        if args.owns and self.store.table.get([key]) == [None]:
            self._check_room(key.partition)
        self.store.write(put(key, args) if args.owns else Delete(key))
        return Done()

    def _check_room(self, partition: str) -> None:
        if sum(1 for _ in self.store.table.query(partition, limit=MAX_SETUPS)) == MAX_SETUPS:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"The project is at its limit of {MAX_SETUPS} set-ups. Merge some, or release "
                "what an unused one owns.",
                {"limit": MAX_SETUPS},
            )


def _partition(project: str) -> str:
    return f"applied#{project}"
