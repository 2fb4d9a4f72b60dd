"""`applied.check`, whose argument has a field for each kind that `itx apply` can check."""

from dataclasses import dataclass

from itx.agents.settings import Preset
from itx.api.caller import Caller
from itx.api.definitions import Define
from itx.api.procedure import Done, procedure
from itx.api.settings import refuse_invalid_preset
from itx.app.kernel import Kernel
from itx.features.outgoing_webhooks.procedures import OutgoingWebhookProcedures, PutOutgoingWebhook
from itx.features.schedules.procedures import PutSchedule, ScheduleProcedures
from itx.features.slack.procedures import check_channel
from itx.features.slack.records import ChannelSettings
from itx.features.webhooks.procedures import PutWebhook, WebhookProcedures
from itx.platform.records import Input


class Candidate(Input):
    capability: Define | None = None
    preset: Preset | None = None
    channel: ChannelSettings | None = None
    schedule: PutSchedule | None = None
    webhook: PutWebhook | None = None
    outgoing_webhook: PutOutgoingWebhook | None = None


@dataclass(frozen=True)
class CandidateProcedures:
    kernel: Kernel
    schedules: ScheduleProcedures
    webhooks: WebhookProcedures
    outgoing_webhooks: OutgoingWebhookProcedures

    @procedure("applied.check", "POST /applied/check", reads=True)
    def check(self, caller: Caller, args: Candidate) -> Done:
        """Validate against this server's limits and clock. It runs and changes nothing."""
        kernel = self.kernel
        if args.capability:
            kernel.definitions.check(args.capability)
        if args.preset:
            refuse_invalid_preset(kernel.store, kernel.registry, caller.project, args.preset)
        if args.channel:
            check_channel(kernel.store, caller.project, args.channel)
        if args.schedule:
            self.schedules.check(caller, args.schedule)
        if args.webhook:
            self.webhooks.check(caller, args.webhook)
        if args.outgoing_webhook:
            self.outgoing_webhooks.check(caller, args.outgoing_webhook)
        return Done()
