"""Outgoing webhooks, as operators see and change them. No script may call any of these."""

from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, Field

from itx.access.egress import Egress
from itx.access.secrets import Secrets
from itx.access.vault import Vault
from itx.api.caller import Caller
from itx.api.paging import Paged, page, sorted_page
from itx.api.procedure import Done, procedure
from itx.features.outgoing_webhooks.endpoints import Endpoints
from itx.features.outgoing_webhooks.records import (
    Delivery,
    Endpoint,
    OutgoingWebhookSpec,
    deliveries_partition,
    queue_partition,
)
from itx.features.outgoing_webhooks.signing import key_of, new_secret
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.ids import NAME, new_id
from itx.platform.quota import Quota
from itx.platform.records import Input, Record
from itx.platform.store import Stored
from itx.platform.table import ConditionFailed, Key
from itx.streams.announcements import Announcement
from itx.streams.wakes import send_wake

_OLD_SECRET_SECONDS = 24 * 3600


class OutgoingWebhookPage(Record):
    webhooks: list[OutgoingWebhookSpec]
    next: str | None


class PutOutgoingWebhook(OutgoingWebhookSpec):
    model_config = ConfigDict(hide_input_in_errors=True)

    secret: str | None = Field(
        None,
        max_length=1_000,
        repr=False,
        description="Without this or `secretName`, it keeps its secret, or is given a new one.",
    )
    rotate_secret: bool = Field(False, description="Generate a secret in place of its own.")

    @property
    def clean_secret(self) -> str | None:
        # A value read from a file or a pipe often comes with a BOM or a final newline.
        return self.secret and without_bom(self.secret).strip()


class UpdateOutgoingWebhook(Conditional, PutOutgoingWebhook):
    url: str = Field("", max_length=2_000, description="A new webhook needs it.")


class SavedOutgoingWebhook(OutgoingWebhookSpec):
    secret: str | None = Field(repr=False, description="If it was generated: shown only now.")


class OneOutgoingWebhook(Input):
    name: str = Field(pattern=NAME.pattern)


class ListDeliveries(OneOutgoingWebhook, Paged):
    pass


class OneDelivery(OneOutgoingWebhook):
    delivery_id: str = Field(max_length=100)


class DeliveryInfo(Record):
    delivery_id: str
    webhook_id: str = Field(description="The `webhook-id` header, the same in every attempt.")
    type: str
    agent: str | None
    created_at: str
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    next_at: str | None
    response_status: int | None
    error: str | None


class DeliveryPage(Record):
    deliveries: list[DeliveryInfo]
    next: str | None


@dataclass(frozen=True)
class OutgoingWebhookProcedures:
    backend: Backend
    endpoints: Endpoints
    vault: Vault
    secrets: Secrets
    egress: Egress

    @procedure("outgoingWebhooks.list", "GET /outgoing-webhooks")
    def list(self, caller: Caller, args: Paged) -> OutgoingWebhookPage:
        """The project's outgoing webhooks, without their secrets."""
        specs = [each.spec for each in self.endpoints.of(caller.project).values()]
        webhooks, following = sorted_page(specs, lambda spec: spec.name, args)
        return OutgoingWebhookPage(webhooks=webhooks, next=following)

    @procedure("outgoingWebhooks.put", "PUT /outgoing-webhooks/{name}", audit="name")
    def put(self, caller: Caller, args: PutOutgoingWebhook) -> SavedOutgoingWebhook:
        """Create or replace a webhook that is sent answers, approvals and failures."""
        return self._save(caller, args, Conditional(), keep=False)

    @procedure("outgoingWebhooks.update", "PATCH /outgoing-webhooks/{name}", audit="name")
    def update(self, caller: Caller, args: UpdateOutgoingWebhook) -> SavedOutgoingWebhook:
        """Change some of an outgoing webhook's fields, creating it if need be."""
        return self._save(caller, args.only(PutOutgoingWebhook), args, keep=True)

    @procedure("outgoingWebhooks.delete", "DELETE /outgoing-webhooks/{name}", audit="name")
    def delete(self, caller: Caller, args: OneOutgoingWebhook) -> Done:
        """Delete an outgoing webhook. What it has yet to deliver is dropped."""
        endpoint = self.endpoints.require(caller.project, args.name)
        self.endpoints.change(caller.project, args.name, lambda _: None)
        Quota(self.backend, queue_partition(endpoint.id)).forget()
        return Done()

    @procedure(
        "outgoingWebhooks.test", "POST /outgoing-webhooks/{name}/test", status=202, audit="name"
    )
    def test(self, caller: Caller, args: OneOutgoingWebhook) -> DeliveryInfo:
        """Send an event of the type `test`."""
        endpoint, now = self._enabled(caller, args.name), self.backend.clock.now()
        announcement = Announcement.of(caller.project, "test", now, {"name": args.name})
        return self._enqueue(Delivery.of(endpoint, announcement, now), None)

    @procedure("outgoingWebhooks.deliveries", "GET /outgoing-webhooks/{name}/deliveries")
    def deliveries(self, caller: Caller, args: ListDeliveries) -> DeliveryPage:
        """The pending deliveries and those of the last week, newest first."""
        partition = deliveries_partition(self.endpoints.require(caller.project, args.name).id)
        rows = self.backend.store.query(partition, Delivery, before=args.after, descending=True)
        found, following = page(((row.key.sort, _info(row.value)) for row in rows), args.limit)
        return DeliveryPage(deliveries=found, next=following)

    @procedure(
        "outgoingWebhooks.retry",
        "POST /outgoing-webhooks/{name}/deliveries/{deliveryId}/retry",
        status=202,
        audit="name",
    )
    def retry(self, caller: Caller, args: OneDelivery) -> DeliveryInfo:
        """Try a failed or pending delivery now, with all of its attempts ahead of it."""
        partition = deliveries_partition(self._enabled(caller, args.name).id)
        stored = self.backend.store.get(Key(partition, args.delivery_id), Delivery)
        if stored is None:
            raise ItxError("NOT_FOUND", f"{args.name} has no delivery {args.delivery_id}.")
        if stored.value.status == "delivered":
            raise ItxError("CONFLICT", "It was delivered, and its content is no longer kept.")
        due = stored.value.replace(status="pending", attempts=0, due_at=self.backend.clock.now())
        try:
            return self._enqueue(due, stored)
        except ConditionFailed:
            raise ItxError("CONFLICT", "It is being tried at this moment.") from None

    def check(self, caller: Caller, args: PutOutgoingWebhook) -> None:
        """Refuse what `put` would, and change nothing."""
        self.egress.check_address(args.url)
        if [args.secret is not None, args.secret_name is not None, args.rotate_secret].count(
            True
        ) > 1:
            raise ItxError("BAD_REQUEST", "Give only one of secret, secretName and rotateSecret.")
        if args.clean_secret is not None:
            key_of(args.clean_secret)
        if args.secret_name is not None:
            key_of(self.secrets.verification_key(caller.project, args.secret_name))

    def _save(
        self, caller: Caller, given: PutOutgoingWebhook, condition: Conditional, *, keep: bool
    ) -> SavedOutgoingWebhook:
        saved = None

        def change(old: Endpoint | None) -> Endpoint:
            nonlocal saved
            condition.check_against("webhook", given.name, old.spec if old else None)
            kept = old.spec if old and keep else None
            args = given.keeping(kept, ("secret", "secret_name")).requiring("url")
            self.check(caller, args)
            spec = OutgoingWebhookSpec(**args.model_dump(exclude={"secret", "rotate_secret"}))
            endpoint = old or Endpoint(id=new_id("hook"), spec=spec, sealed_secret=None)
            has_secret = args.secret or args.secret_name or endpoint.sealed_secret
            generated = new_secret() if args.rotate_secret or not has_secret else None
            saved = SavedOutgoingWebhook(**dict(spec), secret=generated)
            secret = args.clean_secret or generated
            return self._with_secret(caller.project, endpoint.replace(spec=spec), secret)

        self.endpoints.change(caller.project, given.name, change)
        assert saved
        return saved

    def _with_secret(self, project: str, endpoint: Endpoint, secret: str | None) -> Endpoint:
        """A secret of its own that is replaced goes on signing until the receiver has changed."""
        label, old = endpoint.secret_label, endpoint.sealed_secret
        if not (secret or endpoint.spec.secret_name):
            return endpoint
        if old and self._opened(project, label, old) not in (None, secret):
            until = self.backend.clock.now() + _OLD_SECRET_SECONDS
            endpoint = endpoint.replace(sealed_old_secret=old, old_secret_until=until)
        return endpoint.replace(sealed_secret=secret and self.vault.seal(project, label, secret))

    def _opened(self, project: str, label: str, sealed: str) -> str | None:
        """None if the root key has changed, after which a secret must still be replaceable."""
        try:
            return self.vault.open(project, label, sealed)
        except ItxError:
            return None

    def _enabled(self, caller: Caller, name: str) -> Endpoint:
        endpoint = self.endpoints.require(caller.project, name)
        if not endpoint.spec.enabled:
            raise ItxError("CONFLICT", f"The outgoing webhook {name} is off. Turn it on first.")
        return endpoint

    def _enqueue(self, delivery: Delivery, old: Stored[Delivery] | None) -> DeliveryInfo:
        self.backend.store.write(*delivery.written(old)[1])
        send_wake(self.backend, delivery.wake)
        return _info(delivery)


def _info(delivery: Delivery) -> DeliveryInfo:
    announcement = delivery.announcement
    return DeliveryInfo(
        delivery_id=delivery.id,
        webhook_id=announcement.id,
        type=announcement.topic,
        agent=announcement.agent,
        created_at=iso_time(announcement.at),
        status=delivery.status,
        attempts=delivery.attempts,
        next_at=None if delivery.due_at is None else iso_time(delivery.due_at),
        response_status=delivery.response_status,
        error=delivery.error,
    )
