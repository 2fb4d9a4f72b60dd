"""An agent's settings, and the presets from which it takes those that it does not set itself."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from itx.agents.usage import HOLDERS, Holder
from itx.contexts.contexts import Grants
from itx.models.model import MAX_FALLBACK_MODELS, ModelName, ReasoningEffort, Temperature
from itx.platform.errors import ItxError
from itx.platform.ids import NAME
from itx.platform.records import Input, Record
from itx.platform.store import Store
from itx.platform.table import Key
from itx.streams.retired import read_preset_forward

DEFAULT_DEBOUNCE_MS = 200
EACH = "*"

_HOST_OR_BOT = re.compile(r".*[.:].*|[A-Z][A-Z0-9]+")
_CHANNEL = re.compile(r"[a-z]+:[A-Z0-9_]+")


class AgentLimits(Input):
    requests_in_a_row: PositiveInt | None = None
    daily_tokens: PositiveInt | None = Field(None, description="Its sub-agents' included.")
    result_chars: int | None = Field(None, ge=500)
    output_tokens: PositiveInt | None = None


class AgentSettings(Input):
    """A field that is null is left to a preset, or else to the default."""

    model: ModelName | None = None
    fallback_models: list[ModelName] | None = Field(
        None, max_length=MAX_FALLBACK_MODELS, description="Tried in order when the model fails."
    )
    reasoning_effort: ReasoningEffort | None = None
    temperature: Temperature | None = None
    instructions: str | None = Field(None, max_length=50_000)
    capabilities: list[str] | None = Field(None, description="If set, the only ones that it has.")
    skills: list[str] | None = Field(
        None, max_length=100, description="If set, the only skills that it has."
    )
    grants: Grants | None = None
    guard: bool | None = Field(None, description="The guard is on unless this is false.")
    trusted: list[str] | None = Field(
        None, max_length=200, description="Capabilities, hosts and bots whose content is trusted."
    )
    debounce_ms: int | None = Field(None, ge=0, le=30_000)
    limits: AgentLimits = AgentLimits()

    @field_validator("limits", mode="before")
    @classmethod
    def _null_clears_each(cls, limits: Any) -> Any:
        return dict.fromkeys(AgentLimits.model_fields) if limits is None else limits

    @field_validator("trusted")
    @classmethod
    def _names_or_hosts(cls, trusted: list[str] | None) -> list[str] | None:
        if not trusted:
            return trusted
        # The import is late, because a cold start that only stores a message has no use for it.
        from itx.access.hosts import parse_host_pattern

        for each in trusted:
            try:
                if not re.fullmatch(r"\w{1,64}", each, re.ASCII):
                    parse_host_pattern(each)
            except ItxError as error:
                raise ValueError(
                    f"Name a capability, a bot's id or a host. {error.message}"
                ) from None
        return trusted

    def keeping_grants(self, inherited: Grants | None) -> Self:
        """Own grants replace all the inherited ones, so a change of a few starts from those."""
        if self.grants is None or not self.grants.model_fields_set:
            return self
        return self.replace(grants=self.grants.keeping(inherited))

    def over(self, base: "AgentSettings") -> "AgentSettings":
        limits = base.limits.replace(**_given(self.limits, AgentLimits))
        return base.replace(**{**_given(self, AgentSettings), "limits": limits})


class Preset(AgentSettings):
    name: str = Field(pattern=NAME.pattern)
    prefix: str | None = Field(
        None,
        pattern=r"^[a-z0-9._-]{0,100}$",
        description="Applies to the agents whose names start with it; the empty one to all.",
    )

    @model_validator(mode="before")
    @classmethod
    def _read_forward(cls, value: Any) -> Any:
        return read_preset_forward(value)


class DailyBudget(Input):
    key: str = Field(
        max_length=120,
        description="`person:ID`, `channel:KIND:ID` or `preset:NAME`. With `*` as the name, as in "
        "`person:*`, each that has no budget of its own gets one of this size.",
    )
    daily_tokens: PositiveInt

    @field_validator("key")
    @classmethod
    def _names_a_holder(cls, key: str) -> str:
        holder, _, name = key.partition(":")
        form = _CHANNEL if holder == "channel" else NAME
        if holder not in HOLDERS or not (name == EACH or form.fullmatch(name)):
            raise ValueError(
                "should be person:ID, preset:NAME or channel:KIND:ID, as `itx usage --by channel` "
                "shows a channel, or one of person:*, preset:* and channel:*"
            )
        return key

    @property
    def holder(self) -> Holder:
        return next(each for each in HOLDERS if self.key.startswith(each))

    @property
    def name(self) -> str:
        return self.key.partition(":")[2]


class ProjectSettings(Record):
    presets: list[Preset] = []
    budgets: list[DailyBudget] = []
    daily_tokens: PositiveInt | None = None
    """If set, this takes the place of ITX_MAX_DAILY_TOKENS."""

    def preset(self, name: str) -> Preset | None:
        return next((each for each in self.presets if each.name == name), None)

    def budget(self, holder: Holder, name: str | None) -> DailyBudget | None:
        """The budget that a person, a channel or a preset has: its own, or else that of each."""
        by_name = {each.name: each for each in self.budgets if each.holder == holder}
        return (by_name.get(name) or by_name.get(EACH)) if name else None

    def for_agent(self, name: str, preset: str | None, own: AgentSettings) -> AgentSettings:
        """Each layer overrides the last: presets by prefix, the named preset, its own settings."""
        settings = AgentSettings()
        missing = [_strictest()] if preset and self.preset(preset) is None else []
        for layer in (*self._presets_of(name, preset), *missing, own):
            settings = layer.over(settings)
        return settings

    def limiting_preset(self, name: str, preset: str | None) -> str | None:
        listing = [each for each in self._presets_of(name, preset) if each.capabilities is not None]
        return listing[-1].name if listing else None

    def closest_preset(self, name: str, preset: str | None) -> str | None:
        return next((each.name for each in reversed(self._presets_of(name, preset))), None)

    def _presets_of(self, name: str, preset: str | None) -> list[Preset]:
        by_prefix = [p for p in self.presets if p.prefix is not None and name.startswith(p.prefix)]
        by_prefix.sort(key=lambda each: len(each.prefix or ""))
        return [*by_prefix, *(each for each in self.presets if each.name == preset)]

    @classmethod
    def read(cls, store: Store, project: str) -> Self:
        stored = store.get(settings_key(project), cls)
        return stored.value if stored else cls()

    @classmethod
    def update(cls, store: Store, project: str, change: Callable[[Self], Self]) -> Self:
        what = "the project's settings"
        return store.update(settings_key(project), cls, lambda old: change(old or cls()), what)


def capabilities_among(trusted: Iterable[str]) -> list[str]:
    """The entries of `trusted` that are neither hosts nor the ids of bots."""
    return [each for each in trusted if not _HOST_OR_BOT.fullmatch(each)]


def settings_key(project: str) -> Key:
    return Key(f"config#{project}", "agents")


def _strictest() -> AgentSettings:
    """It stands in for a named preset that has been deleted, whose limits nobody knows any more."""
    return AgentSettings(capabilities=[], skills=[], grants=Grants(), guard=True, trusted=[])


def _given(value: Record, kind: type[Record]) -> dict[str, Any]:
    return {
        name: found for name in kind.model_fields if (found := getattr(value, name)) is not None
    }
