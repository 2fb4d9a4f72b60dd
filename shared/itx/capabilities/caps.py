"""`ctx.caps`: adding capabilities to the calling context at run time."""

from dataclasses import dataclass, replace

from itx.access.secrets import Secrets
from itx.access.tokens import Tokens
from itx.api.caller import Callers
from itx.api.definitions import Define, Definitions
from itx.api.exposure import Links, Share
from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.capability import Gathered, Gatherer
from itx.contexts.contexts import Context
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN, Outward
from itx.contexts.registry import Registry
from itx.platform.actors import ADMINISTRATOR, TOKEN, Actor
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.table import Action, ConditionFailed, Put
from itx.platform.taint import Taint
from itx.streams.audit_details import what_changed


class Named(Arguments):
    shorthand = "name"
    name: str


@dataclass(eq=False)
class Caps(Builtin):
    name = "caps"
    reach = WITHIN
    sends_secrets = True

    registry: Registry
    definitions: Definitions
    links: Links
    secrets: Secrets
    tokens: Tokens
    callers: Callers
    clock: Clock

    @method(None)
    def define(self, call: Call, args: Define) -> Plan:
        """Add or replace a capability of this context, from source, an MCP server or OpenAPI.

        Gives { name, kind, owner, revision, url }. It lasts beyond this script.
        """
        self.definitions.check(args)
        if args.source is None and not call.scope.admits("fetch"):
            raise ItxError(
                "FORBIDDEN", "This context has not been given fetch, so it cannot add a server."
            )
        guarded = self._widens_access(call, args) and not self._sent_by_operator(call)
        # New code behind a link that was given out is published as much as the old was.
        is_shared = args.http and self.links.is_shared(call.scope.context, args.name)
        reach = _publishing(args.name) if args.http == "public" or is_shared else WITHIN
        is_unseen = bool(args.http) and reach is WITHIN
        plan = Plan(
            Effect.KEYED, lambda: self._define(call, args, is_unseen), guarded=guarded, reach=reach
        )
        if (url := self.definitions.fetches(args)) is None:
            return plan
        # What it fetches is stored and not given, and taints whoever has it described.
        reach = replace(
            Outward.request("GET", url), plain=True, forwards_headers=False, brings_text=False
        )
        return replace(plan, target=HttpTarget("GET", url), reach=reach)

    @method(None)
    def check(self, call: Call, args: Define) -> Plan:
        """Validate a definition and list its functions, without defining it."""
        self.definitions.check(args)
        return Plan(
            Effect.READ, lambda: self.definitions.find_declarations(args).to_json(), inert=True
        )

    @method(Effect.KEYED)
    def revoke(self, call: Call, args: Named) -> None:
        """Remove one of this context's own definitions, and end the links that share it."""
        audit = call.audit("caps.revoke", args.name, self.clock.now())
        call.once(
            lambda receipt: self.definitions.remove(
                call.scope, args.name, call.actor, [receipt, *audit], by_script=True
            )
        )

    @method(
        None,
        signature="(args: { name: string; ttlSeconds?: number }): "
        "Promise<{ url: string; expiresAt: string }>",
    )
    def share_url(self, call: Call, args: Share) -> Plan:
        """An expiring link with which anyone can reach a capability defined with `http`.

        It lasts an hour by default, and at most 30 days.
        """
        pinned = self._page(call, args.name)

        def share() -> Json:
            link = self.definitions.share(self.registry.refreshed(call.scope).context, args)
            # From here on `define` knows of the link, so only an earlier one can have slipped by.
            if self._page(call, args.name) != pinned:
                raise ItxError("CONFLICT", f"{args.name} was defined again meanwhile. Try again.")
            audit = self._audit(call, "caps.shareUrl", args)
            call.once(lambda receipt: call.store.write(receipt, *audit))
            return link.to_json()

        return Plan(Effect.KEYED, share, reach=_publishing(args.name), pinned=pinned)

    def forget(self, context: Context) -> None:
        self.links.forget(context)

    def _page(self, call: Call, name: str) -> dict[str, str]:
        """The code that a link would serve."""
        context = self.registry.refreshed(call.scope).context
        found = context.definitions.get(name)
        if not (found and found.revision):
            return {"source": "none"}
        revision = self.registry.revision(call.project, context.id, found.revision)
        given = self.definitions.as_given(revision)
        return {"source": (given and given.source) or "none"}

    def _define(self, call: Call, args: Define, is_unseen: bool) -> Json:
        """is_unseen: the definition is a page, and no shared link led to it when it was judged."""
        definitions = self.definitions
        gathered = self._gathered(call, args)
        scope = self.registry.refreshed(call.scope)
        maker = self.callers.of_call(call)
        checks = [self.links.while_unshared(scope.context, args.name)] if is_unseen else []
        rows: list[Action] = [*checks, *self._audit(call, "caps.define", args)]
        try:
            call.once(
                lambda receipt: definitions.store(scope, args, gathered, maker, [receipt, *rows])
            )
        except ConditionFailed:
            raise ItxError("CONFLICT", f"{args.name} was shared meanwhile. Try again.") from None
        return definitions.as_defined(scope, args, gathered, maker).to_json()

    def _audit(self, call: Call, action: str, args: Define | Share) -> list[Put]:
        return call.audit(action, args.name, self.clock.now(), what_changed(args, "name"))

    def _gathered(self, call: Call, args: Define) -> Gathered:
        checked = self.definitions.find_declarations(args)
        gatherer = Gatherer(call.scope.context, call.requester, on_redirect=call.check_redirect)
        try:
            return self.definitions.gather(args, checked, gatherer)
        except ItxError:  # The error may quote a document that the script has not seen.
            call.take_in(Taint(kind="description", source=args.name))
            raise

    def _widens_access(self, call: Call, args: Define) -> bool:
        """Whether it would let the whole internet in, or give new code a bound secret."""
        if args.http == "public":
            return True
        secrets = self.secrets.list(call.project) if call.scope.is_project else []
        return any(args.name in (secret.capabilities or ()) for secret in secrets)

    def _sent_by_operator(self, call: Call) -> bool:
        """An operator could approve the call anyway, so their own call is not held."""
        if call.within or call.guarded:
            return False
        if call.actor.kind != TOKEN:
            return call.actor == ADMINISTRATOR
        return any(
            call.actor == Actor.of(TOKEN, token.token_id)
            for token in self.tokens.list(call.project)
            if token.agent is None and token.capabilities is None
        )


def _publishing(name: str) -> Outward:
    return Outward(writes=True, publishes=True, place=name, brings_text=False)
