"""What a failed attempt means: how often to try again, and what to tell the user after that."""

import math
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from itx.models.model import ModelError, PromptTooLong
from itx.models.provider import AttemptFailed, BrokenOff, Malformed, Rejected, Stalled, TimedOut
from itx.models.settings import WORKSPACE_VARIABLE, Endpoint
from itx.platform.errors import ErrorCode

_QUOTED_CHARS = 300

_SHORT_WAITS = (0.5, 1, 2)
_LONG_WAITS = (1, 2, 4, 8)
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_AMOUNT = rf"({_NUMBER}) ?(ms|milli|h|m|s)(?:(?:ours?|in(?:ute)?s?|(?:s?ec(?:ond)?s?))?)(?![a-z])"
_DURATION = rf"((?:{_AMOUNT} ?){{1,3}})"
# The first that matches counts, because a field is more exact than a sentence.
_DURATIONS = (
    re.compile(rf'"retry_?(?:delay|after)": ?"{_DURATION}"'),
    re.compile(rf"(?:retry|try again|wait) (?:in |after |for )?{_DURATION}"),
)
_SECONDS_FIELD = re.compile(rf'"retry[_-]?after(?:_?seconds)?": ?"?({_NUMBER})"?\s*[,}}]')


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


TOO_LONG = _any_of(
    r"(prompt|input) (is |was )?too (long|large)",  # Anthropic, Bedrock, llama.cpp
    r"exceeds?[\w ]{0,30} context[ _](limit|size|window|length)",  # Anthropic, llama.cpp, OpenAI
    r"context[ _](length|window|size)[\w ]{0,10}exceeded",  # OpenAI, llama.cpp
    r"context[ _](length|window|size)[\w ]{0,10} (exceeds|overflow)",  # MiniMax
    r"exceed(s|ed) (the )?model('s)? (max(imum)? )?(token limit|length)",  # Moonshot
    r"maximum (context|model|prompt) length",  # OpenAI, vLLM, xAI
    r"context length (is|of) only",  # vLLM, LM Studio
    r"longer than the model's context length",  # SGLang
    r"too many (input tokens|total text bytes)",  # Bedrock
    r"input token(s| count).{0,30}exceed",  # Bedrock's Nova, OpenAI, Gemini
    r"reduce the length of the (messages|prompt)",  # Groq
    r"string_above_max_length|exceed_context_size_error",  # OpenAI, llama.cpp
)
_NO_CREDIT = _any_of(
    "insufficient_quota", "credit balance", "billing_", "usage limits", "tokens per day"
)
_WRONG_CREDENTIALS = _any_of(
    "UnrecognizedClient|InvalidSignature|ExpiredToken|security token",
    r"api[ _]key (is )?(not valid|invalid)|(invalid|valid) api[ _]key|api key is valid",
)
_UNKNOWN_MODEL = _any_of(
    "model_not_found|model identifier is invalid|invalid model|not a valid model|unknown model"
)
_NO_BEDROCK_ACCESS = _any_of("use case details", "access to the model")
_RETIRED = _any_of(
    "by provider as legacy|end of its life|model.{0,80} has been (deprecated|retired)"
)


class _AccountProblem(NamedTuple):
    wording: re.Pattern[str]
    code: ErrorCode
    cause: str
    advice: str


# These come with various statuses, which would lead to the wrong advice. No retry helps.
_ACCOUNT_PROBLEMS = {
    "anthropic": [
        _AccountProblem(
            _any_of("anthropic-workspace-id|not scoped to a workspace"),
            "BAD_REQUEST",
            "the API key needs a workspace",
            f"Set {WORKSPACE_VARIABLE} to an id from the Claude Console's list of workspaces, or "
            "use a key that belongs to one.",
        )
    ],
    "bedrock": [
        _AccountProblem(
            _any_of("data retention"),
            "BAD_REQUEST",
            "the account's data retention mode does not allow it",
            "Use another model, or have an administrator choose a retention mode that this one "
            "accepts (bedrock:PutAccountDataRetention), which may let others read the prompts.",
        ),
        _AccountProblem(
            _any_of("tokens per day"),
            "RATE_LIMITED",
            "the account's daily quota for it is used up",
            "In a new account that quota is often 0, and waiting does not help. Look it up in "
            "Service Quotas, and ask AWS Support to raise it.",
        ),
        _AccountProblem(
            _any_of("operation not allowed|not available for this account"),
            "UPSTREAM",
            "AWS has not opened it to this account",
            "Use another model, or ask AWS Support for access.",
        ),
    ],
}


class Diagnosis(NamedTuple):
    error: ModelError
    waits: tuple[float, ...] = ()
    """Seconds to wait before each retry."""


def diagnose(failure: AttemptFailed, endpoint: Endpoint) -> Diagnosis:
    if isinstance(failure, Rejected):
        return _diagnose_rejection(failure, endpoint)
    server = endpoint.server
    if isinstance(failure, TimedOut):
        text = (
            f"the request timed out, as {server} did not answer within "
            f"{endpoint.timeout_seconds:g} s (ITX_MODEL_TIMEOUT_SECONDS). Try again, or use a "
            "faster model."
        )
        return Diagnosis(_error("TIMEOUT", endpoint, text), _SHORT_WAITS[:1])
    if isinstance(failure, Stalled):
        text = (
            f"{server} sent nothing for {endpoint.stall_seconds:g} s in the middle of the reply "
            "(ITX_MODEL_STALL_SECONDS). Try again, or use another model."
        )
        return Diagnosis(_error("TIMEOUT", endpoint, text), _SHORT_WAITS)
    if isinstance(failure, BrokenOff):
        why = f" (stop reason{_quoted(failure.reason, endpoint)})" if failure.reason else ""
        text = f"{server} broke off the reply{why}. Try again, or use another model."
        return Diagnosis(_error("UPSTREAM", endpoint, text), _SHORT_WAITS)
    if isinstance(failure, Malformed):
        text = (
            f"{server} sent a malformed answer. Check that {endpoint.url_variable} names a server "
            f"with the {endpoint.provider} API."
        )
        return Diagnosis(_error("UPSTREAM", endpoint, text), _SHORT_WAITS)
    advice = (
        f"Check that it is running and that {endpoint.url_variable} is right."
        if endpoint.base_url
        else "Check the network, then try again."
    )
    text = f"{server} could not be reached, or dropped the connection. {advice}"
    return Diagnosis(_error("OFFLINE", endpoint, text), _SHORT_WAITS)


def _diagnose_rejection(rejected: Rejected, endpoint: Endpoint) -> Diagnosis:
    server, status = endpoint.server, rejected.status
    words = f"{rejected.code} {rejected.message[:5000]}"
    on_bedrock = endpoint.provider == "bedrock"
    said = _quoted(rejected.message, endpoint)

    def error(code: ErrorCode, cause: str, advice: str, quote: str = said) -> ModelError:
        return _error(code, endpoint, f"{cause} (HTTP {status}{quote}). {advice}", status)

    if status == 401 or (status in (400, 403) and _WRONG_CREDENTIALS.search(words)):
        if on_bedrock and not endpoint.api_key:
            cause, advice = "the AWS credentials", "Renew them, or sign in to AWS again."
        else:
            cause, advice = "the API key", f"Set {endpoint.key_variable} to a valid key."
        # These errors quote parts of the key or of the signed request, which redaction would miss.
        return Diagnosis(error("UPSTREAM", f"{server} did not accept {cause}", advice, quote=""))
    for problem in _ACCOUNT_PROBLEMS.get(endpoint.provider, []):
        if status < 500 and problem.wording.search(words):
            return Diagnosis(error(problem.code, problem.cause, problem.advice))
    if status < 500 and _RETIRED.search(words):
        advice = "Choose a newer model (ITX_MODEL)."
        return Diagnosis(error("BAD_REQUEST", "it is retired, or closed to new users", advice))
    if status == 402 or _NO_CREDIT.search(words):
        cause = "the account's quota or credit is used up"
        return Diagnosis(error("RATE_LIMITED", cause, "Add credit or raise the quota."))
    if status == 429:
        advice = "Try again later, or ask the provider for a higher limit."
        return Diagnosis(error("RATE_LIMITED", "its rate limit was reached", advice), _LONG_WAITS)
    if status == 413 or TOO_LONG.search(words):
        advice = "Send less, or use a model with a larger one."
        found = error("BAD_REQUEST", "the prompt is too long for its context window", advice)
        return Diagnosis(PromptTooLong(found.code, found.message, found.details))
    if on_bedrock and (status == 403 or _NO_BEDROCK_ACCESS.search(words)):
        advice = (
            "As an administrator, send it one prompt in the Bedrock playground, and allow "
            "bedrock:InvokeModel and bedrock:InvokeModelWithResponseStream in IAM on both the "
            "model and project/default."
        )
        return Diagnosis(error("UPSTREAM", "this AWS identity has no access to it", advice))
    if on_bedrock and "inference profile" in words:
        advice = f"Use an id such as bedrock:us.{endpoint.model_id}, for your part of the world."
        return Diagnosis(error("BAD_REQUEST", "it needs an inference profile", advice))
    if status == 403:
        advice = f"Check that the key in {endpoint.key_variable} may use this model."
        return Diagnosis(error("UPSTREAM", f"{server} denied access", advice))
    if status in (404, 405) or status < 400 or _UNKNOWN_MODEL.search(words):
        advice = "Check the model's name (ITX_MODEL)"
        if endpoint.base_url:
            advice += f", and {endpoint.url_variable}"
            advice += ", which usually ends in /v1" if endpoint.provider == "openai" else ""
        return Diagnosis(error("BAD_REQUEST", f"{server} does not know it", f"{advice}."))
    if status in (408, 409, 424) or status >= 500:
        cause = f"{server} is failing or overloaded"
        return Diagnosis(error("UPSTREAM", cause, "Try again in a while."), _SHORT_WAITS)
    advice = "Check that it is a chat model that takes a system prompt."
    if option := re.search("temperature|effort", words, re.IGNORECASE):
        name = "temperature" if option[0].lower() == "temperature" else "reasoningEffort"
        advice = f"Change the setting {name} to a value that it takes, or unset it."
    return Diagnosis(error("BAD_REQUEST", f"{server} refused the request", advice))


def _quoted(message: str, endpoint: Endpoint) -> str:
    text = " ".join(endpoint.redact(message).split())
    if len(text) > _QUOTED_CHARS:
        text = text[:_QUOTED_CHARS] + "…"
    return f": {text.rstrip('.')}".encode("utf-8", "replace").decode() if text else ""


def _error(code: ErrorCode, endpoint: Endpoint, text: str, status: int | None = None) -> ModelError:
    details = {"model": endpoint.name, "status": status}
    return ModelError(code, f"The model {endpoint.name} failed: {text}", details)


def seconds_asked(rejected: Rejected, now: float) -> float:
    """How long the server asks us to wait, in its headers or else in its body, or 0."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(rejected.headers[name]) / per_second):
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(rejected.headers["retry-after"]).timestamp() - now
    return _seconds_in_body((rejected.body or rejected.message).lower())


def _seconds_in_body(body: str) -> float:
    if field := _SECONDS_FIELD.search(body):
        return float(field[1])
    for pattern in _DURATIONS:
        if duration := pattern.search(body):
            amounts = re.findall(_AMOUNT, duration[1])
            return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)
    return 0
