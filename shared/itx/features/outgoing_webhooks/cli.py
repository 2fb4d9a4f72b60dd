"""`itx outgoing-webhooks`."""

from typing import Annotated

import typer

from itx.cli import arguments as a
from itx.cli.connection import connect
from itx.cli.groups import listing_group
from itx.cli.output import confirm_done, table

outgoing_webhooks = listing_group("Addresses that are sent answers, approvals and failures.")


@outgoing_webhooks.command("list")
def list_webhooks(as_json: a.AsJson = False) -> None:
    """The outgoing webhooks."""
    columns = "name enabled events agents privateThreads url"
    table(connect().items("outgoingWebhooks.list"), as_json, columns, "No outgoing webhooks.")


@outgoing_webhooks.command("set")
def set_webhook(
    name: str,
    url: Annotated[str | None, typer.Option(help="Where each event is posted.")] = None,
    event: Annotated[list[str] | None, typer.Option(help="Send only this. Repeatable.")] = None,
    agent: Annotated[
        list[str] | None, typer.Option(help="Only agents whose names start so. Repeatable.")
    ] = None,
    private_threads: Annotated[
        bool | None,
        typer.Option("--private-threads/--shared-threads", help="Also send private threads'."),
    ] = None,
    enabled: Annotated[bool | None, typer.Option("--on/--off", help="Whether it sends.")] = None,
    secret_name: Annotated[str | None, typer.Option(help="A stored secret that signs it.")] = None,
    own_secret: Annotated[
        bool, typer.Option("--secret-stdin", help="Read the secret from a prompt or stdin.")
    ] = False,
    rotate: Annotated[bool, typer.Option("--rotate-secret", help="Generate a new one.")] = False,
    unset: a.Unset = None,
    as_json: a.AsJson = False,
) -> None:
    """Create or change one. Without a secret, a new one is given one, shown once."""
    fields = a.given(
        url=url,
        events=event,
        agents=agent,
        privateThreads=private_threads,
        enabled=enabled,
        secretName=secret_name,
        secret=a.secret_input("Signing secret") if own_secret else None,
        rotateSecret=rotate or None,
    )
    fields = a.changes(fields, unset, "events agents secretName")
    saved = connect().call("outgoingWebhooks.update", name=name, **fields)
    secret = f"\nSecret (shown once): {saved['secret']}" if saved["secret"] else ""
    confirm_done(saved, as_json, f"Saved {name}.{secret}")


@outgoing_webhooks.command("delete")
def delete_webhook(name: str, as_json: a.AsJson = False) -> None:
    """Delete one, and drop what it has yet to deliver."""
    confirm_done(connect().call("outgoingWebhooks.delete", name=name), as_json, f"Deleted {name}.")


@outgoing_webhooks.command("test")
def send_test(name: str, as_json: a.AsJson = False) -> None:
    """Send an event of the type `test`."""
    sent = connect().call("outgoingWebhooks.test", name=name)
    confirm_done(sent, as_json, f"Queued. See: itx outgoing-webhooks deliveries {name}")


@outgoing_webhooks.command("deliveries")
def list_deliveries(name: str, as_json: a.AsJson = False) -> None:
    """The pending deliveries and those of the last week, newest first."""
    deliveries = connect().items("outgoingWebhooks.deliveries", name=name)
    table(deliveries, as_json, "deliveryId type status attempts nextAt error", "No deliveries.")


@outgoing_webhooks.command("retry")
def retry_delivery(name: str, delivery_id: str, as_json: a.AsJson = False) -> None:
    """Try a failed or pending delivery now."""
    queued = connect().call("outgoingWebhooks.retry", name=name, delivery_id=delivery_id)
    confirm_done(queued, as_json, "Queued.")
