"""The settings of agents, presets, and the project's budget."""

from dataclasses import dataclass

from pydantic import Field, PositiveInt

from itx.agents.agents import Agents, Opening
from itx.agents.budgets import Budgets
from itx.agents.settings import AgentSettings, Preset, ProjectSettings
from itx.agents.thread import Thread
from itx.api.agents import OneAgent
from itx.api.caller import Caller
from itx.api.paging import Paged, sorted_page
from itx.api.procedure import Done, Nothing, procedure
from itx.api.setting_checks import (
    CapabilityNames,
    FieldProblem,
    refuse_new,
    settings_problems,
    sub_agent_problems,
)
from itx.contexts.registry import Registry
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional, Expected, check_expected
from itx.platform.records import Input, Record
from itx.platform.settings import Limits
from itx.platform.store import Store

MAX_PRESETS = 500


class SettingsInfo(Record):
    own: AgentSettings
    effective: AgentSettings
    """The agent's own settings override those of its presets."""


class SetSettings(OneAgent, AgentSettings):
    expected: Expected = None
    """This is compared with the effective settings."""


class PresetPage(Record):
    presets: list[Preset]
    next: str | None


def refuse_invalid_preset(store: Store, registry: Registry, project: str, preset: Preset) -> None:
    names = CapabilityNames.of(registry, project)
    stored = ProjectSettings.read(store, project).preset(preset.name) or AgentSettings()
    refuse_new(settings_problems(preset, names), settings_problems(stored, names))


class UpdatePreset(Conditional, Preset):
    pass


class OnePreset(Input):
    name: str


class Budget(Record):
    daily_tokens: int
    used_today: int


class SetBudget(Input):
    daily_tokens: PositiveInt | None = Field(description="Null goes back to the default.")


class ChangeBudget(SetBudget):
    expected: Expected = None


@dataclass(frozen=True)
class SettingsProcedures:
    store: Store
    limits: Limits
    registry: Registry
    agents: Agents
    budgets: Budgets

    @procedure(
        "agents.getSettings",
        "GET /agents/{agent}/settings",
        role="viewer",
        access="agent",
        capability="agents",
        scripts=True,
    )
    def get_settings(self, caller: Caller, args: OneAgent) -> SettingsInfo:
        """An agent's own settings, and those in force once its presets are applied."""
        thread = caller.thread(args.agent)
        project = ProjectSettings.read(self.store, caller.project)
        return SettingsInfo(own=thread.state.settings, effective=thread.settings(project))

    @procedure("agents.previewSettings", "GET /agents/{agent}/settings/preview")
    def preview_settings(self, caller: Caller, args: OneAgent) -> SettingsInfo:
        """The settings that a new agent of this name would have. It creates nothing."""
        project, own = ProjectSettings.read(self.store, caller.project), AgentSettings()
        name = caller.agent_name(args.agent)
        return SettingsInfo(own=own, effective=project.for_agent(name, None, own))

    @procedure("agents.setSettings", "PUT /agents/{agent}/settings", audit="agent")
    def set_settings(self, caller: Caller, args: SetSettings) -> SettingsInfo:
        """Replace an agent's own settings, creating the agent if need be."""
        return self._save_settings(caller, args, keep=False)

    @procedure("agents.updateSettings", "PATCH /agents/{agent}/settings", audit="agent")
    def update_settings(self, caller: Caller, args: SetSettings) -> SettingsInfo:
        """Change some of an agent's own settings, creating the agent if need be."""
        return self._save_settings(caller, args, keep=True)

    def _save_settings(self, caller: Caller, args: SetSettings, *, keep: bool) -> SettingsInfo:
        state = self.agents.thread(caller.project, caller.agent_name(args.agent)).state
        context = state.context_id or state.created.parent_context
        names, root = CapabilityNames.of(self.registry, caller.project, context), state.created.root

        def problems(settings: AgentSettings) -> list[FieldProblem]:
            return [
                *settings_problems(settings, names),
                *(sub_agent_problems(settings, root) if root else ()),
            ]

        def check(thread: Thread) -> None:
            if args.expected:
                effective = thread.settings(ProjectSettings.read(self.store, caller.project))
                check_expected(f"the agent {thread.name}", args.expected, effective)

        refuse_new(problems(args), problems(state.settings))
        # `configure` keeps only what is not given, so a replacement gives every field.
        self.agents.configure(
            caller.project,
            caller.agent_name(args.agent),
            AgentSettings(**args.model_dump(exclude={"agent", "expected"}, exclude_unset=keep)),
            caller.actor,
            Opening.of(caller.source) if args.expected is None else None,
            check,
        )
        return self.get_settings(caller, args)

    @procedure("presets.list", "GET /presets")
    def list_presets(self, caller: Caller, args: Paged) -> PresetPage:
        """The project's presets."""
        found = ProjectSettings.read(self.store, caller.project).presets
        presets, following = sorted_page(found, lambda preset: preset.name, args)
        return PresetPage(presets=presets, next=following)

    @procedure("presets.put", "PUT /presets/{name}", audit="name")
    def put_preset(self, caller: Caller, args: Preset) -> Preset:
        """Create or replace a preset. Each agent takes it up at its next request or execution."""
        return self._save_preset(caller, args, Conditional(), keep=False)

    @procedure("presets.update", "PATCH /presets/{name}", audit="name")
    def update_preset(self, caller: Caller, args: UpdatePreset) -> Preset:
        """Change some of a preset's fields, creating it if need be."""
        return self._save_preset(caller, args.only(Preset), args, keep=True)

    def _save_preset(
        self, caller: Caller, args: Preset, condition: Conditional, *, keep: bool
    ) -> Preset:
        refuse_invalid_preset(self.store, self.registry, caller.project, args)

        def change(settings: ProjectSettings) -> ProjectSettings:
            condition.check_against("preset", args.name, settings.preset(args.name))
            others = [each for each in settings.presets if each.name != args.name]
            if len(others) >= MAX_PRESETS:
                raise ItxError("LIMIT_EXCEEDED", f"A project has at most {MAX_PRESETS} presets.")
            old = settings.preset(args.name) if keep else None
            preset = args.keeping(old)
            if old and old.grants is None:
                below = settings.for_agent(preset.prefix or "", None, AgentSettings())
                preset = preset.keeping_grants(below.grants)
            return settings.replace(presets=sorted([*others, preset], key=lambda each: each.name))

        saved = ProjectSettings.update(self.store, caller.project, change).preset(args.name)
        assert saved
        return saved

    @procedure("presets.delete", "DELETE /presets/{name}", audit="name")
    def delete_preset(self, caller: Caller, args: OnePreset) -> Done:
        """Delete a preset."""

        def change(settings: ProjectSettings) -> ProjectSettings:
            others = [each for each in settings.presets if each.name != args.name]
            if others == settings.presets:
                raise ItxError("NOT_FOUND", f"There is no preset {args.name[:100]}.")
            return settings.replace(presets=others)

        ProjectSettings.update(self.store, caller.project, change)
        return Done()

    @procedure("budget.get", "GET /budget", role="viewer", scripts=True)
    def get_budget(self, caller: Caller, _: Nothing) -> Budget:
        """The project's daily token budget, and how much of it has gone since 00:00 UTC."""
        own = ProjectSettings.read(self.store, caller.project).daily_tokens
        return Budget(
            daily_tokens=own or self.limits.max_daily_tokens,
            used_today=self.budgets.used_today(caller.project),
        )

    @procedure("budget.set", "PUT /budget", audit=True)
    def set_budget(self, caller: Caller, args: ChangeBudget) -> Budget:
        """Set the project's daily token budget."""

        def change(old: ProjectSettings) -> ProjectSettings:
            in_force = SetBudget(daily_tokens=old.daily_tokens or self.limits.max_daily_tokens)
            check_expected("the project's budget", args.expected, in_force)
            return old.replace(daily_tokens=args.daily_tokens)

        ProjectSettings.update(self.store, caller.project, change)
        return self.get_budget(caller, Nothing())
