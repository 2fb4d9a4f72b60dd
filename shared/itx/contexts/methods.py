"""Capabilities written as a class of typed methods, from which checks and declarations follow."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from itx.contexts.calls import Call, Effect, Pending, Plan, RunSource, Sleep
from itx.contexts.capability import Capability, Declaration, Holdable
from itx.contexts.reach import Reach
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.records import adapter_of, bad_request
from itx.platform.spelling import no_such_call
from itx.platform.typescript import typescript_of

F = TypeVar("F", bound=Callable[..., Any])

_DIRECTIVES = (Outcome, Pending, Sleep, RunSource)
"""What a method may return for the dispatcher to act on, in place of a value for the script."""


@dataclass(frozen=True)
class _Method:
    function: Callable[..., Any]
    effect: Effect | None
    path: tuple[str, ...]
    declared: str | None

    @cached_property
    def parameters(self) -> list[tuple[inspect.Parameter, TypeAdapter[Any]]]:
        hints = get_type_hints(self.function, include_extras=True)
        after_self_and_call = list(inspect.signature(self.function).parameters.values())[2:]
        return [(each, adapter_of(hints[each.name])) for each in after_self_and_call]

    @cached_property
    def returned(self) -> Any:
        return get_type_hints(self.function).get("return", Any)

    @cached_property
    def signature(self) -> str:
        if self.declared:
            return self.declared
        parameters = ", ".join(
            f"{to_camel(each.name)}{'' if each.default is each.empty else '?'}: "
            + typescript_of(adapter.json_schema())
            for each, adapter in self.parameters
        )
        returned = self.returned
        if returned is type(None):
            return f"({parameters}): Promise<void>"
        if self.effect is None or {returned, *get_args(returned)} & {*_DIRECTIVES}:
            return f"({parameters}): Promise<unknown>"
        result = typescript_of(TypeAdapter(returned).json_schema(mode="serialization"))
        return f"({parameters}): Promise<{result}>"

    def result(self, value: object) -> Json:
        if self.returned is type(None):
            return Outcome(void=True)
        return value if isinstance(value, _DIRECTIVES) else to_jsonable_python(value, by_alias=True)

    def bind(self, call: Call) -> list[Any]:
        name = f"ctx.{'.'.join(call.path)}"
        args = self._positional(call.args)
        if any(each not in (None, {}) for each in args[len(self.parameters) :]):
            raise ItxError("BAD_REQUEST", f"Too many arguments. Call {name}{self.signature}")
        values = []
        for index, (parameter, adapter) in enumerate(self.parameters):
            given = args[index] if index < len(args) else None
            if given is None and parameter.default is not parameter.empty:
                values.append(parameter.default)
                continue
            try:
                values.append(adapter.validate_python(given))
            except ValidationError as error:
                problem = bad_request(error, f"Argument {index + 1} of {name} is wrong: ")
                message = f"{problem.message} Call {name}{self.signature}"
                raise ItxError("BAD_REQUEST", message, problem.details) from None
        return values

    def _positional(self, args: list[Json]) -> list[Json]:
        """Read `set({ key, value })` as `set(key, value)`, where the first must be a string."""
        names = [to_camel(each.name) for each, _ in self.parameters]
        match args:
            case [dict() as given] if names and given.keys() <= {*names} and self._takes_text_first:
                return [given.get(name) for name in names]
        return args

    @cached_property
    def _takes_text_first(self) -> bool:
        return typescript_of(self.parameters[0][1].json_schema()) in ("string", "string | null")


def method(
    effect: Effect | None, path: str | None = None, signature: str | None = None
) -> Callable[[F], F]:
    """Offer `def name(self, call, …)` to scripts. Its docstring is what `describe` says of it.

    With no `effect`, the method returns a Plan. `path` is dotted and defaults to the name in
    camelCase; "" is the capability itself. `signature` replaces the derived TypeScript.
    """

    def mark(function: F) -> F:
        dotted = to_camel(function.__name__) if path is None else path
        parts = tuple(filter(None, dotted.split(".")))
        function.__dict__["offered"] = _Method(function, effect, parts, signature)
        return function

    return mark


class Methods(Capability):
    sends_requests = True
    """False if none of its plans has a `target`."""
    reach: Reach | None = None
    """Where its calls reach, unless a method's own plan says."""

    @cached_property
    def _methods(self) -> dict[tuple[str, ...], _Method]:
        members = (each for kind in reversed(type(self).__mro__) for each in vars(kind).values())
        marks = (getattr(member, "offered", None) for member in members)
        return {mark.path: mark for mark in marks if isinstance(mark, _Method)}

    def declarations(self, scope: Scope) -> list[Declaration]:
        return [
            Declaration(
                path=[self.name, *each.path],
                summary=" ".join((each.function.__doc__ or "").split()),
                signature=each.signature,
            )
            for each in self._methods.values()
        ]

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """Only a method that makes its own plan can give it a target."""
        methods = self._methods if self.sends_requests else {}
        planning = [path for path, each in methods.items() if each.effect is None]
        paths = (each.path for each in self.declarations(scope))
        return [Holdable(path, may_send=tuple(path[1:]) in planning) for path in paths]

    def plan(self, call: Call) -> Plan:
        found = self._methods.get(tuple(call.path[1:]))
        if found is None:
            offered = (".".join([self.name, *path]) + "()" for path in self._methods)
            raise no_such_call(call.path, offered)
        values = found.bind(call)
        if found.effect is None:
            plan: Plan = found.function(self, call, *values)
        else:
            plan = Plan(found.effect, lambda: found.result(found.function(self, call, *values)))
        return plan if plan.reach else replace(plan, reach=self.reach)
