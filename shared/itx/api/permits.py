"""Listing and withdrawing what approvals have allowed beyond one call. No script may do either."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field

from itx.api.caller import Caller
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.approvals.permits import Permit, Permits
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record


class OfThread(Input):
    agent: str | None = Field(None, description="For the permits that end with this thread.")

    def thread(self, caller: Caller) -> str | None:
        return None if self.agent is None else caller.thread(self.agent).name


class ListPermits(OfThread, Paged):
    pass


class OnePermit(OfThread):
    permit_id: str = Field(max_length=100)


class PermitPage(Record):
    permits: list[Permit]
    next: str | None = None


@dataclass(frozen=True)
class PermitProcedures:
    permits: Permits

    @procedure("permits.list", "GET /permits", role="member")
    def list_permits(self, caller: Caller, args: ListPermits) -> PermitPage:
        """What is allowed for presets, agents, channels and everyone, or else for one thread.

        A member gets those that cover their own credentials.
        """
        found, following = page(self._listed(caller, args, args.after), args.limit)
        return PermitPage(permits=found, next=following)

    @procedure("permits.delete", "DELETE /permits/{permitId}", role="member", audit=True)
    def delete_permit(self, caller: Caller, args: OnePermit) -> Done:
        """Withdraw a permit, so that the calls which it allowed ask again."""
        own = (each.permit_id for _, each in self._listed(caller, args))
        if not (caller.is_operator or args.permit_id in own):
            raise ItxError("NOT_FOUND", f"There is no permit {args.permit_id} of your own.")
        self.permits.withdraw(caller.project, args.permit_id, args.thread(caller))
        return Done()

    def _listed(
        self, caller: Caller, args: OfThread, after: str | None = None
    ) -> Iterator[tuple[str, Permit]]:
        for cursor, permit in self.permits.listed(caller.project, args.thread(caller), after):
            if caller.is_operator or (caller.person and permit.account == caller.person.account):
                yield cursor, permit
