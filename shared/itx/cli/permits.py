"""`itx permits`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import note, table

permits = listing_group("What approvals have allowed beyond one call.")

OfThread = Annotated[
    str | None, typer.Option("--agent", help="The permits that end with this agent's thread.")
]


@permits.command("list")
def list_permits(agent: OfThread = None, as_json: a.AsJson = False) -> None:
    """The permits of presets, agents, channels and everyone, or those of one thread."""
    found = list(connect().items("permits.list", **a.given(agent=agent)))
    rows = [
        {
            **each,
            "calls": ".".join(each["path"] or ["any"]),
            "credentials": [credential["name"] for credential in each["credentials"]],
        }
        for each in found
    ]
    columns = "permitId holder name calls method host credentials createdBy"
    table(found if as_json else rows, as_json, columns, "No permits.")


@permits.command("delete")
def delete_permit(permit_id: str, agent: OfThread = None) -> None:
    """Withdraw a permit, so that its calls ask again."""
    connect().call("permits.delete", permit_id=permit_id, **a.given(agent=agent))
    note(f"Withdrew {permit_id}.")
