"""What a model's id tells about it, under whichever provider's prefixes and suffixes."""

import re

from itx.models.model import ReasoningEffort
from itx.platform.jsontext import Json

DEFAULT_CONTEXT_TOKENS = 32_000
_APPLICATION_PROFILE = ":application-inference-profile/"

# The first match counts. Each figure is what the prompt may take; where a larger window costs more
# or must be asked for, it is the standard one.
_CONTEXT_TOKENS = (
    (r"claude-haiku-5-5", 100_000),
    (r"claude", 200_000),
    (r"gpt-[5-9].*chat", 128_000),
    (r"gpt-[5-9]", 272_000),
    (r"gpt-4\.1", 1_000_000),
    (r"gpt-4o|gpt-4-turbo|gpt-oss", 128_000),
    (r"gpt-4\b", 8_192),
    (r"gpt-3\.5", 16_385),
    (r"\bo[34]\b", 200_000),
    (r"nova-(2-lite|premier)", 1_000_000),
    (r"nova-(lite|pro)", 300_000),
    (r"nova-micro", 128_000),
    (r"gemini", 1_000_000),
    (r"llama-?(3[.-][123]\b|4)", 128_000),
    (r"llama-?3|smollm2", 8_192),
    # This is a guess, for a profile whose model could not be looked up.
    (_APPLICATION_PROFILE, 128_000),
)


def context_tokens(model_id: str) -> int:
    sizes = (size for family, size in _CONTEXT_TOKENS if re.search(family, model_id.lower()))
    return next(sizes, DEFAULT_CONTEXT_TOKENS)


def is_application_profile(model_id: str) -> bool:
    """A profile's ARN, unlike every other id, does not name its model."""
    return _APPLICATION_PROFILE in model_id


def is_claude(model_id: str) -> bool:
    return "claude" in model_id


def default_output_tokens(model_id: str) -> int:
    """The output limit for an API that requires one. Claude's thinking counts against it."""
    return 16_000 if is_claude(model_id) and "claude-3" not in model_id else 4_096


def caches_on_bedrock(model_id: str) -> bool:
    """Bedrock refuses a request with cache points for a model that has no cache."""
    return bool(re.search(r"claude-(3-7|3-5-haiku|[a-z]+-\d)|amazon\.nova-", model_id))


def starts_in_thought(model_id: str) -> bool:
    """Its chat template ends with `<think>`, so its replies have only the closing tag."""
    return bool(re.search(r"deepseek.?r1|qwq|qwen3.*thinking", model_id.lower()))


_THINKS_ON_A_BUDGET = r"claude-3|claude-[a-z]+-4(-[0-5])?(?!-?\d{1,2}\b)"
_THINKING_TOKENS = {"low": 1_024, "medium": 4_096, "high": 8_192, "xhigh": 12_000, "max": 12_000}


def claude_reasoning(
    model_id: str, effort: ReasoningEffort | None, max_tokens: int
) -> dict[str, Json]:
    """The fields of Anthropic's format for an effort. Up to 4.5, Claude takes a budget instead."""
    if effort is None:
        return {}
    if re.search(_THINKS_ON_A_BUDGET, model_id):
        # Thinking counts against the output limit, and a budget under 1,024 tokens is refused.
        budget = min(_THINKING_TOKENS.get(effort, 0), max_tokens * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1_024 else {}
    if effort in ("none", "minimal"):
        return {"output_config": {"effort": "low"}}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}


def bedrock_reasoning(
    model_id: str, effort: ReasoningEffort | None, max_tokens: int
) -> dict[str, Json]:
    """Bedrock passes these fields on to the model, so each maker's own names apply."""
    if effort is None or is_claude(model_id):
        return claude_reasoning(model_id, effort, max_tokens)
    if "nova" not in model_id:
        return {"reasoning_effort": effort}
    if effort in ("none", "minimal"):
        return {}
    level = effort if effort in ("low", "medium") else "high"
    return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}
