"""The three commands, apart from how they print."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from itx.agents.reply_schema import ParseSchema
from itx.apply.documents import Problem
from itx.apply.sections import Format
from itx.client.json_client import JsonClient
from itx.models.catalog import Models
from itx.models.model import Model
from itx.platform.errors import ItxError
from itx.rehearsal import evaluation, testing
from itx.rehearsal.evaluation import Evaluator
from itx.rehearsal.folder import Loaded, Mistakes, RehearsalFolder
from itx.rehearsal.formats import Case, Start
from itx.rehearsal.recording import Recorded, Recorder
from itx.rehearsal.results import Check, Column, Report, Trial
from itx.rehearsal.stage import OpenStage, Production, Stages
from itx.rehearsal.surroundings import record_surroundings
from itx.rehearsal.workers import Workers

Progress = Callable[[str, Trial, int, int], None]
"""A callback for a finished trial: its column's label, the trial, the count so far, the total."""


@dataclass(frozen=True)
class EvalOptions:
    models: Sequence[str] = ()
    against: Path | None = None
    only: Sequence[str] = ()
    repeat: int = 1
    jobs: int = 1
    judge: str | None = None


@dataclass(frozen=True)
class Rehearsals:
    env: Mapping[str, str] = field(repr=False)
    format: Format
    parse_schema: ParseSchema
    load_models: Callable[[Mapping[str, str]], Models]
    stage_with: Callable[[Models], OpenStage]

    def record(
        self, client: JsonClient, source: str, setup: Path, name: str | None, replace: bool
    ) -> Recorded:
        folder = RehearsalFolder(setup)
        is_execution = _is_execution(client, source)
        with suppress(OSError):  # Reading the set-up says what is wrong.
            setup.mkdir(exist_ok=True)
        production = self._production(setup, folder)
        notes = list(record_surroundings(client, production, folder, self.env))
        recorder = Recorder(
            client,
            production,
            folder,
            lambda: self._staged(self._production(setup, folder), self.load_models({})),
            replace,
        )
        recorded = recorder.test(source, name) if is_execution else recorder.case(source, name)
        return Recorded(recorded.path, [*notes, *recorded.notes])

    def test(self, setup: Path, only: Sequence[str], progress: Progress) -> Report:
        folder = RehearsalFolder(setup)
        tests, production = folder.tests(only), self._production(setup, folder)
        _refuse(it for each in tests for it in testing.problems_of(production, each))
        trials = []
        with self._staged(production, self.load_models({})) as stages:
            for each in tests:
                began = time.monotonic()
                try:
                    failures = testing.failures_of(stages, each.value)
                except ItxError as error:
                    failures = [error.message]
                checks = [Check(what=failure, passed=False) for failure in failures]
                trials.append(
                    Trial(case=each.name, checks=checks, seconds=time.monotonic() - began)
                )
                progress(str(each.path), trials[-1], len(trials), len(tests))
        return Report(columns=[Column(label=str(setup), trials=trials)])

    def evaluate(self, setup: Path, options: EvalOptions, progress: Progress) -> Report:
        folder = RehearsalFolder(setup)
        cases = folder.cases(options.only)
        judge = self._judge(options) if any(each.value.answer.judge for each in cases) else None
        columns: list[tuple[Column, Evaluator]] = []
        with ExitStack() as opened:
            for index, path in enumerate(filter(None, [setup, options.against])):
                for model in dict.fromkeys(options.models) or [None]:
                    stages = opened.enter_context(self._for_cases(path, folder, cases, model))
                    if path is setup:
                        with stages.fresh(Start()) as stage:
                            _refuse(it for c in cases for it in evaluation.unknown_calls(stage, c))
                    label = f"{path}{f' on {model}' if model else ''}{' (baseline)' * index}"
                    column = Column(label=label, is_baseline=bool(index), trials=[])
                    columns.append((column, Evaluator(stages, model, judge, self.parse_schema)))
            return _played(columns, cases, options, progress)

    def _for_cases(
        self, setup: Path, folder: RehearsalFolder, cases: list[Loaded[Case]], model: str | None
    ) -> AbstractContextManager[Stages]:
        production = self._production(setup, folder)
        _refuse(
            it for c in cases for it in evaluation.problems_of(production, c, self.parse_schema)
        )
        # A fallback would have one model's work counted as another's.
        chosen = {"ITX_MODEL": model, "ITX_FALLBACK_MODELS": ""} if model else {}
        models = self.load_models({**self.env, **chosen})
        if model:
            production.leave_model_open()
            models.get(model)
        elif not (models.default_name or production.names_a_model(each.value for each in cases)):
            advice = "Give --model, or set ITX_MODEL in the environment or in .env."
            raise ItxError("BAD_REQUEST", f"No model is set. {advice}")
        return self._staged(production, models)

    def _judge(self, options: EvalOptions) -> Model:
        """One model judges every column, or their passes could not be compared."""
        models = self.load_models(self.env)
        name = options.judge or models.default_name or next(iter(options.models), None)
        if name is None:
            raise ItxError("BAD_REQUEST", "A case needs a model to judge it. Give --judge.")
        return models.get(name)

    def _production(self, setup: Path, folder: RehearsalFolder) -> Production:
        production = Production(setup, folder, self.env, self.format)
        production.check_readable()
        return production

    def _staged(self, production: Production, models: Models) -> AbstractContextManager[Stages]:
        return production.staged(self.stage_with(models), lambda stage: Workers(stage).settle())


def _played(
    columns: list[tuple[Column, Evaluator]],
    cases: list[Loaded[Case]],
    options: EvalOptions,
    progress: Progress,
) -> Report:
    threads = ThreadPoolExecutor(options.jobs)
    try:
        trials = {
            threads.submit(evaluator.trial, case, number): column
            for column, evaluator in columns
            for case in cases
            for number in range(1, options.repeat + 1)
        }
        for count, ended in enumerate(as_completed(trials), 1):
            progress(trials[ended].label, ended.result(), count, len(trials))
    finally:
        threads.shutdown(cancel_futures=True)  # After Ctrl-C, no further run begins.
    return Report(
        columns=[
            column.replace(trials=[it.result() for it, of in trials.items() if of is column])
            for column, _ in columns
        ]
    )


def _refuse(found: Iterable[Problem]) -> None:
    if problems := list(found):
        raise Mistakes(problems)


def _is_execution(client: JsonClient, source: str) -> bool:
    """An agent's name may look like an execution's id, so the server is asked."""
    for procedure, argument in (("executions.get", "executionId"), ("agents.get", "agent")):
        try:
            client.call(procedure, **{argument: source})
            return argument == "executionId"
        except ItxError as error:
            if error.code not in ("NOT_FOUND", "BAD_REQUEST"):
                raise
    advice = "`itx executions` and `itx agents` list them."
    raise ItxError("NOT_FOUND", f"There is no execution or agent {source[:100]}. {advice}")
