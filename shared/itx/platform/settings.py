"""Settings from the environment. Each layer declares its own beside the code that reads them."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import ConfigDict, PositiveFloat, PositiveInt, ValidationError

from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.texts import doubt_about_number

KB = 1024
MB = 1024 * KB


class Settings(Record):
    """Field `some_name` is read from `{prefix}SOME_NAME`. An empty variable counts as unset."""

    model_config = ConfigDict(alias_generator=None)
    prefix: ClassVar[str] = "ITX_"

    @classmethod
    def variable(cls, field: str) -> str:
        return cls.prefix + field.upper()

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self:
        given = {field: env.get(cls.variable(field), "").strip() for field in cls.model_fields}
        try:
            settings = cls.model_validate({field: text for field, text in given.items() if text})
        except ValidationError as error:
            problem = error.errors()[0]
            name = cls.variable(str(problem["loc"][0])) if problem["loc"] else "A setting"
            raise ItxError("BAD_REQUEST", f"{name} is not valid: {problem['msg']}.") from None
        for field, text in given.items():
            is_number = isinstance(getattr(settings, field), int | float)
            if is_number and (doubt := doubt_about_number(text)):
                raise ItxError("BAD_REQUEST", f"{cls.variable(field)} is not valid: {doubt}")
        return settings

    def check_count(self, holder: str, count: int, things: str, field: str, advice: str) -> None:
        """Raise LIMIT_EXCEEDED, naming the limit, if `count` is more than `field` allows."""
        limit: int = getattr(self, field)
        if count > limit:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"{holder} is at its limit of {limit:,} {things} "
                f"({self.variable(field)}). {advice}",
                {"limit": limit},
            )

    def check_bytes(self, what: str, size: int, field: str) -> None:
        limit: int = getattr(self, field)
        if size > limit:
            raise ItxError(
                "TOO_LARGE",
                f"{what} is {size:,} bytes, over the limit of {readable_size(limit)} "
                f"({self.variable(field)}).",
                {"limit": limit, "size": size},
            )


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


class Limits(Settings):
    max_body_bytes: PositiveInt = 5 * MB
    max_message_bytes: PositiveInt = 1 * MB
    max_script_bytes: PositiveInt = 256 * KB
    max_json_depth: PositiveInt = 100
    max_script_cpu_seconds: PositiveFloat = 10
    max_script_memory_mb: PositiveInt = 256
    max_calls: PositiveInt = 10_000
    max_calls_in_flight: PositiveInt = 32
    max_value_bytes: PositiveInt = 5 * MB
    max_journal_bytes: PositiveInt = 200 * MB
    max_log_lines: PositiveInt = 200
    max_result_chars: PositiveInt = 30_000
    max_requests_in_a_row: PositiveInt = 25
    max_requests_per_input: PositiveInt = 500
    max_daily_tokens: PositiveInt = 20_000_000
    max_depth: PositiveInt = 8
    max_quick_rounds: PositiveInt = 100
    max_crashes: PositiveInt = 3
    max_unread_messages: PositiveInt = 10_000
    max_unread_chars: PositiveInt = 20_000_000
    max_attached_files: PositiveInt = 1_000
    max_attached_bytes: PositiveInt = 1024 * MB
    max_open_uploads: PositiveInt = 40
    max_agent_executions: PositiveInt = 1_000
    max_open_executions: PositiveInt = 10_000
    max_agents: PositiveInt = 1_000_000
    max_undelivered_messages: PositiveInt = 1_000
    max_revisions: PositiveInt = 1_000_000
    max_permits: PositiveInt = 1_000
    max_forks: PositiveInt = 10_000
    max_streams: PositiveInt = 100_000
    max_stream_events: PositiveInt = 10_000_000
    max_state_keys: PositiveInt = 100_000
    max_state_bytes: PositiveInt = 1024 * MB
    max_projects: PositiveInt = 10_000
    max_tokens: PositiveInt = 10_000
    max_secrets: PositiveInt = 1_000
    max_own_secrets: PositiveInt = 100
    max_connections: PositiveInt = 200
    max_people: PositiveInt = 100_000
    max_open_questions: PositiveInt = 10_000
    max_thread_questions: PositiveInt = 100
    question_seconds: PositiveFloat = 24 * 3600
    approval_seconds: PositiveFloat = 24 * 3600
    connect_seconds: PositiveFloat = 900
    deferred_archive_seconds: PositiveFloat = 3600

    def check_size(self, what: str, text: str | bytes, field: str) -> None:
        """Raise TOO_LARGE, naming the limit, if `text` has more bytes than `field` allows."""
        self.check_bytes(what, len(text.encode() if isinstance(text, str) else text), field)


class Timing(Settings):
    lease_seconds: PositiveFloat = 20
    poll_seconds: PositiveFloat = 1
    tick_seconds: PositiveFloat = 60


class Concurrency(Settings):
    """How many workers each queue has. The defaults are for `itx serve`."""

    agent_concurrency: PositiveInt = 256
    runner_concurrency: PositiveInt = 32

    def of(self, queue: Literal["turns", "executions"]) -> int:
        return self.agent_concurrency if queue == "turns" else self.runner_concurrency


class Address(Settings):
    public_url: str = "http://127.0.0.1:8787"
    """Where people and other services reach this installation."""

    def link(self, path: str) -> str:
        return self.public_url.rstrip("/") + path


def readable_size(size: int) -> str:
    for unit, name in ((MB, "MB"), (KB, "KB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} bytes"
