"""Listing and withdrawing what approvals have allowed beyond one call. No script may do either."""

from dataclasses import dataclass

from pydantic import Field

from itx.api.caller import Caller
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.approvals.permits import Permit, Permits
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

    @procedure("permits.list", "GET /permits")
    def list_permits(self, caller: Caller, args: ListPermits) -> PermitPage:
        """What is allowed for presets, agents, channels and everyone, or else for one thread."""
        listed = self.permits.listed(caller.project, args.thread(caller), args.after)
        found, following = page(listed, args.limit)
        return PermitPage(permits=found, next=following)

    @procedure("permits.delete", "DELETE /permits/{permitId}", audit=True)
    def delete_permit(self, caller: Caller, args: OnePermit) -> Done:
        """Withdraw a permit, so that the calls which it allowed ask again."""
        self.permits.withdraw(caller.project, args.permit_id, args.thread(caller))
        return Done()
