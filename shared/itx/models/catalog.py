"""The models that this installation can use, by name."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from itx.models import families
from itx.models.model import Model, ModelError, ModelRequest, ReasoningEffort, Usage
from itx.models.prices import configured_prices, list_cost_micros
from itx.models.provider import Provider
from itx.models.remote import RemoteModel
from itx.models.settings import NAME_FORMS, Endpoint, ModelSettings, OwnEndpoint, own_endpoints
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.settings import comma_separated

logger = logging.getLogger(__name__)

# Scripts choose names too, so the clients that are kept must be bounded.
_KEPT_CLIENTS = 32


class _Setup:
    """What one set of settings comes to."""

    def __init__(
        self, env: Mapping[str, str], clock: Clock, connect: Callable[[Endpoint], Provider]
    ) -> None:
        self.settings = settings = ModelSettings.from_env(env)
        self.prices = configured_prices(settings.model_prices)
        self.endpoints = own_endpoints(settings.model_endpoints)

        @lru_cache(_KEPT_CLIENTS)
        def model(name: str) -> RemoteModel:
            return RemoteModel(Endpoint.resolve(name, settings, env), clock, connect)

        self.model = model


class Models:
    def __init__(
        self,
        env: Mapping[str, str],
        clock: Clock,
        connect: Callable[[Endpoint], Provider],
        present_env: Callable[[], Mapping[str, str]] | None = None,
    ) -> None:
        self._clock = clock
        self._set_up = partial(_Setup, clock=clock, connect=connect)
        self._present_env = present_env or (lambda: env)
        self._latest = env, self._set_up(env)

    @property
    def _setup(self) -> _Setup:
        last_env, setup = self._latest
        if (env := self._present_env()) is not last_env:
            try:
                setup = self._set_up(env)
            except ItxError as error:
                logger.warning("The models keep their settings. %s", error.message)
            self._latest = env, setup
        return setup

    @property
    def _settings(self) -> ModelSettings:
        return self._setup.settings

    @property
    def default_name(self) -> str | None:
        return self._settings.model

    def keep_time_by(self, clock: Clock) -> bool:
        """A rehearsal's clock skips waits, so its real models cannot have a request put off."""
        return clock is self._clock

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.in_order(), *comma_separated(self._settings.models)]))

    def in_order(
        self, name: str | None = None, fallbacks: Sequence[str] | None = None
    ) -> list[str]:
        """A model, and then those to try if it fails. Each None gives the installation's."""
        if fallbacks is None:
            fallbacks = comma_separated(self._settings.fallback_models)
        return list(dict.fromkeys(filter(None, [name or self.default_name, *fallbacks])))

    def tuned(
        self, request: ModelRequest, effort: ReasoningEffort | None, temperature: float | None
    ) -> ModelRequest:
        """The request with these options. Each None gives the installation's."""
        return request.replace(
            reasoning_effort=effort or self._settings.model_reasoning_effort,
            temperature=self._settings.model_temperature if temperature is None else temperature,
        )

    def get(self, name: str | None) -> Model:
        """None gives the default model. Nothing is loaded or contacted before a request."""
        name = self.default_name if name is None else name
        if name is None:
            raise ModelError(
                "BAD_REQUEST",
                f"No model is set. Set ITX_MODEL to {NAME_FORMS}, or run `itx init`. Scripts run "
                "without one.",
            )
        return self._setup.model(name)

    def context_tokens(self, name: str | None) -> int:
        name = name or self.default_name or ""
        return (
            self._setup.endpoints.get(name, OwnEndpoint()).context_tokens
            or self._settings.model_context_tokens
            or families.context_tokens(self._underlying(name))
        )

    def cost_micros(self, name: str, usage: Usage) -> int | None:
        """The cost of one request in millionths of a dollar, or None if no price is known."""
        price = self._setup.prices.get(name)
        cost = price.micros(usage) if price else list_cost_micros(self._underlying(name), usage)
        return None if cost is None else round(cost)

    def _underlying(self, name: str) -> str:
        """The name of the model that an application inference profile stands for, else `name`."""
        if name.startswith("bedrock:") and families.is_application_profile(name):
            # A request to the model will meet the same error, and report it to the user.
            with suppress(ModelError):
                return f"bedrock:{self._setup.model(name).underlying_id()}"
        return name
