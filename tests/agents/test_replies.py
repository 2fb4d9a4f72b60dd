import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from itx.agents.replies import Answer, Feedback, Quiet, Script, read_reply

ONE = "async (ctx) => { return 1 }"
DRAFT = "async (ctx) => { return 0 }"


def js(code):
    return f"```js\n{code}\n```"


@pytest.mark.parametrize(
    "reply",
    [
        js(ONE),
        ONE,
        f"\ufeff\n{ONE}\n",
        f"Let me check.\n\n```javascript\n{ONE}\n```\nIt won't take long.",
        f"```TypeScript\n{ONE}\n```",
        f"``` js title=step.js\n{ONE}\n```",
        f"~~~js\n{ONE}\n~~~",
        f"`````js\n{ONE}\n`````",
        f"1. First:\n   ```js\n   {ONE}\n   ```",
        f"- ```js\n  {ONE}\n  ```",
        f"Now:\r\n```js\r\n{ONE}\r\n```\r\n",
        f"```js\n{ONE}```",
        f"```js\n{ONE}``` Done.",
        f"```js {ONE}```",
        f"Here goes: ```js\n{ONE}\n```",
        f"```js\n{ONE}",
        f"Like:\n```\nid,name\n```\n{js(ONE)}",
        f"{js('const sum = a + b;')}\n{js(ONE)}",
        f"````md\n{js(DRAFT)}\n````\n{js(ONE)}",
        f"<think>\n{js(DRAFT)}\n</think>\n{js(ONE)}",
        f"<THINKING>```js\n{DRAFT}</THINKING>{js(ONE)}",
        f"<think>hm</think>{ONE}",
        f"<reasoning>\n{js(DRAFT)}\nNo.</reasoning>\n{js(ONE)}",
        f"So.\n<think>a <reasoning>b</reasoning>\n{js(DRAFT)}\n</think>\n{js(ONE)}",
        f"<|channel>thought\n{js(DRAFT)}<channel|>{js(ONE)}",
        f"Maybe <tool_call>x</tool_call>\n</think>\n{js(ONE)}",
        f"```js title=show.js\n{ONE}\n```",
        f"Maybe\n{js(DRAFT)}\n</think>\n{js(ONE)}",
        f"hm</think>\n{ONE}",
        f"so </think> {ONE}",
        f"{js(DRAFT)}\nor not </think> here:\n{js(ONE)}",
        f"{js(ONE)}\n<think>or\n{js(DRAFT)}",
        js(f"export default {ONE}"),
        js(f"const main = {ONE};"),
        js(f"const main = {ONE};\nawait main(ctx);"),
        js(f"({ONE})"),
        js(f"({ONE})(ctx);"),
    ],
)
def test_the_script_is_found_however_it_is_wrapped(reply):
    assert read_reply(reply, "end") == Script(ONE)


@pytest.mark.parametrize(
    "code",
    [
        "async (ctx) => {}",
        "async () => 1",
        "async ctx => ctx.debug()",
        "async(itx,vars)=>{return 1}",
        "async (ctx) =>\n  ctx.describe()\n    .then((d) => d.caps)",
        "async function (ctx) { return 1 }",
        "async function main(ctx) { return 1 }",
        "async (ctx: any): Promise<{ n: Array<number> }> => { return { n: [2] } }",
        "async function run(ctx: Ctx): Promise<{ a: 1 }> { return { a: 1 } }",
        "// add\n/* it's easy */\nasync (ctx) => { return 1 + 2 }; // done",
        'async (ctx) => { return "```sql" }',
        'async (ctx) => { return "<think>a</think> </think> <think>" }',
        "async (ctx) => {\n  // strip ```\n  return /[`'{/]```/.test('}') ? 4 / 2 : 1 / 2\n}",
        "async (ctx) => `a\n\\`\\`\\`js\n${[1].map((n) => `${n}}`)}\n\\`\\`\\`\n`",
        "async (ctx) => { /*\n```\n*/ return 1 }",
        "async (ctx) => { const inner = async (ctx) => 1; return inner(ctx) }",
        "async (ctx) => { return (1 }",
        "async (ctx) => { return 1 }}",
        "async (ctx) => { return 'open }",
    ],
)
@pytest.mark.parametrize("wrap", [js, str])
def test_every_form_of_the_function_reaches_the_sandbox_unchanged(code, wrap):
    assert read_reply(wrap(code), "end") == Script(code)


def test_a_function_followed_by_a_call_of_it_runs_once():
    function = "async function main(ctx) { return 1 }"
    assert read_reply(js(f"{function}\n\nmain(ctx);"), "end") == Script(function)


def test_a_fence_line_in_a_template_literal_stays_text():
    reply = js("async (ctx) => `Run:\n```sql\nselect 1\n```\n`")
    escaped = "async (ctx) => `Run:\n\\`\\`\\`sql\nselect 1\n\\`\\`\\`\n`"
    assert read_reply(reply, "end") == Script(escaped)
    tildes = "async (ctx) => `a\n~~~\nb`"
    assert read_reply(f"~~~js\n{tildes}\n~~~", "end") == Script(tildes)


def test_an_unclosed_template_literal_does_not_swallow_the_prose():
    code = "async (ctx) => { return `a }"
    assert read_reply(f"{js(code)}\nDone.", "end") == Script(code)


def test_an_indented_fence_loses_only_its_own_indentation():
    reply = "  ```js\n  async () => `a\n    b`\n  ```"
    assert read_reply(reply, "end") == Script("async () => `a\n  b`")


@pytest.mark.parametrize(
    "reply",
    [
        "It is 42.",
        "async functions return promises.",
        "async () => {} is an arrow function.",
        "I write `async (ctx) => { … }` and call ctx.chat.sendMessage() in it.",
        "Reasoning sits between `<think>` and `</think>`.",
        "Some models put it in <think> and </think> tags.",
        "Qwen ends its reasoning with </think> and then answers.",
        "Split the text at </think>, and keep the rest.",
        'Look for "</reasoning>" in the log.',
        "```html\n<think>kept</think>\n```",
        f"```python\nawait ctx.send('hi')\n```\n```text\n{ONE}\n```",
        f"You wrote:\n> ```js\n> {ONE}\n> ```",
        "Use this:\n" + js("const sum = xs.reduce((a, b) => a + b, 0);"),
        js("async function load(url) { return (await fetch(url)).json(); }"),
        js("async function load() { return 1 }\nload().then(console.log);"),
        js("async function main() { console.log(1) }\nmain();"),
        js("async function main() { await fetch(URL, { method: 'POST' }) }"),
        "Like so:\n" + js("async function main() { await fetch(URL, { method: 'POST' }) }"),
        "Like so:\n" + js("async () => { await fetch(URL, { method: 'POST' }) }"),
        "In Koa:\n" + js("async function create(ctx) { ctx.body = await fetch(URL) }"),
        js("async (ctx, next) => { await next() }"),
        "Wrap it in <reasoning> so that it can be found.",
        "Qwen writes `<tool_call>`, or a <tool_call> tag:\n```xml\n<tool_call>{}</tool_call>\n```",
        js("const load = async () => { await fetch('/a') };"),
        js("(async () => { await start() })();"),
        js("const ctx = canvas.getContext('2d');\nctx.fillRect(0, 0, 9, 9);"),
        js("ctx.fillStyle = 'red';\nctx.fill();"),
        js("app.use(async (ctx) => { await ctx.render('home') });"),
        js("// await ctx.chat.sendMessage()\nlog('ctx.debug()')"),
        "```jsx\nconst A = () => <p>it's <b>me</b></p>;\n```\nThat's all.",
    ],
)
def test_prose_and_samples_are_the_answer(reply):
    assert read_reply(reply, "end") == Answer(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "<think>secret</think>\nIt is 42.",
        "<thinking>secret</thinking>It is <Think>secret</Think>42.",
        "secret\n</think>\n\nIt is 42.",
        "a secret </think> It is 42.",
        "a secret about </think>, and more\n</think>It is 42.",
        "secret\n```\nsecret\n</think>\nIt is 42.",
        "<think>a<think>secret</think>secret</think>It is 42.",
        "It is 42.\n<think>secret",
        "<reasoning>secret</reasoning>It is 42.",
        "<|channel>thought\nsecret<channel|>It is 42.",
        "secret<channel|>It is 42.",
        "[THINK]secret[/THINK]It is 42.",
        "<seed:think>secret</seed:think>It is 42.",
        "<|channel|>analysis<|message|>secret<|end|>"
        "<|start|>assistant<|channel|>final<|message|>It is 42.",
    ],
)
def test_reasoning_never_reaches_the_user(reply):
    assert read_reply(reply, "end") == Answer("It is 42.")


@pytest.mark.parametrize(
    ("reply", "stop", "correction"),
    [
        (js(ONE), "length", "shorter script"),
        (f"```js\n{ONE}", "length", "shorter script"),
        ("It began in", "length", "more briefly"),
        ("", "length", "inside your reasoning"),
        (f"<think>{js(DRAFT)}", "end", "inside your reasoning"),
        (f"{js(DRAFT)}\n{js(ONE)}", "end", "exactly one"),
        (f"```js\n{DRAFT}\n{js(ONE)}", "end", "exactly one"),
        (js(f"{DRAFT}\n{ONE}"), "end", "exactly one"),
        (js("await ctx.chat.sendMessage({ message: 'hi' })"), "end", "one async function"),
        (js("const r = await itx.weather('Oslo')"), "end", "one async function"),
        (js("(ctx) => 1"), "end", "one async function"),
        (js("async (context) => context.debug()"), "end", "first parameter is ctx"),
        (js(f"const n = 2;\n{ONE}"), "end", "nothing else"),
        (js(f"{ONE}\nconsole.log(2)"), "end", "nothing else"),
        (js("async function a(ctx) {}\nb(ctx)"), "end", "nothing else"),
        (f"```\n{ONE}\n```", "end", "marked js"),
        (f"Let me check.\n{ONE}", "end", "marked js"),
        ("await ctx.debug()", "end", "marked js"),
        ("", "reasoning_only", "only reasoning"),
        (f"<reasoning>{js(DRAFT)}</reasoning>", "end", "only reasoning"),
        ("Let me look.", "tool_call", "no tools"),
        ('Let me look.\n<tool_call>{"name": "fetch"}</tool_call>', "end", "no tools"),
        (f"<tool_call>\n{js(ONE)}\n</tool_call>", "end", "no tools"),
        ("<|tool_call>call:fetch{}<tool_call|>", "end", "no tools"),
        ("[TOOL_CALLS]fetch[ARGS]{}", "end", "no tools"),
        ('{"name": "fetch", "parameters": {}}', "end", "no tools"),
        ("```tool_code\nfetch()\n```", "end", "no tools"),
        (f"```sql show\nselect 1\n```\n{js(ONE)}", "end", "script alone"),
    ],
)
def test_the_model_is_told_what_to_correct(reply, stop, correction):
    reading = read_reply(reply, stop, ["chat", "debug"])
    assert isinstance(reading, Feedback)
    assert correction in reading.text


@pytest.mark.parametrize("reply", ["", " \n", "```js\n```"])
def test_a_reply_that_says_nothing_ends_the_turn(reply):
    assert read_reply(reply, "end") == Quiet()


@pytest.mark.parametrize(
    ("language", "code"),
    [("js", ONE), ("js", "await ctx.debug()"), ("sql", "show tables"), ("", ONE)],
)
def test_a_block_marked_show_never_runs_and_reaches_the_user_unmarked(language, code):
    reading = read_reply(f"I show it:\n```{language} show\n{code}\n```", "end", ["debug"])
    assert reading == Answer(f"I show it:\n```{language}\n{code}\n```")
    assert f"{language} show" in reading.remembered


def test_a_named_function_may_be_a_script_only_if_it_calls_one_of_the_agents_capabilities():
    code = "async function total(ctx) { ctx.shop(1) }"
    reply = f"Here:\n{js(code)}"
    assert read_reply(js(code), "end", ["shop"]) == Script(code)
    assert isinstance(read_reply(reply, "end", ["shop"]), Feedback)
    assert read_reply(reply, "end", ["state"]) == Answer(reply)


def test_results_invented_between_scripts_are_not_remembered():
    reading = read_reply(f"First:\n{js(DRAFT)}\nIt gave 7.\n{js(ONE)}\nIt gave 8.")
    assert reading.remembered == f"First:\n{js(DRAFT)}\n{js(ONE)}"


def test_a_refusal_is_told_to_the_user_and_runs_nothing():
    assert read_reply("I can't help.", "refused") == Answer("I can't help.")
    for reply in ("", js(ONE)):
        reading = read_reply(reply, "refused")
        assert isinstance(reading, Answer)
        assert "declined" in reading.text


REPEATED = [
    "`",
    " ",
    "\n",
    "<think>",
    "<think ",
    "\n```\na <reasoning> ",
    "```js\n`\n```\n",
    "```js\n/*\n```\n",
    "=/[",
    "`${",
]
REPEATED += ["(", "async ", "async (", "async<", "ctx.a", "\n</think>\n```\n", "async\n", "' ", "a"]


@pytest.mark.parametrize("piece", REPEATED)
def test_a_long_repetitive_reply_is_read_to_its_end(piece):
    """A quadratic reader would run into the suite's timeout."""
    reading = read_reply(f"So:\n```js\n{piece * (100_000 // len(piece))}", "length")
    assert isinstance(reading, Feedback)


PIECES = ["```js\n", "```", "\n", "`", "${", "}", "{", "(", ")", "'", "/", ONE, "a ", "</think>"]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_leading_reasoning_changes_nothing(pieces):
    reply = "".join(pieces)
    assume(read_reply(reply, "end") != Quiet())  # Reasoning alone is not taken for silence.
    assert read_reply(f"<think>{js(DRAFT)}</think>{reply}", "end") == read_reply(reply, "end")


@pytest.mark.parametrize("tags", ["<reasoning> and </reasoning>", "<think>...</think>"])
def test_a_pair_of_tags_that_a_sentence_names_is_kept(tags):
    assert read_reply(f"Wrap it in {tags}, then answer.").text == f"Wrap it in {tags}, then answer."


@pytest.mark.parametrize(
    "sample",
    [
        "async function main(ctx) { await fetch(URL, { method: 'POST' }) }",
        "async function notify(ctx) { await ctx.chat.sendMessage({ message: 'Hi' }) }",
        "const run = async (ctx) => { await ctx.chat.sendMessage({ message: 'Hi' }) };",
    ],
)
def test_a_named_function_beside_prose_does_not_run_until_the_model_says_which_it_is(sample):
    parsed = read_reply(f"You could write:\n{js(sample)}", "end", {"chat"})
    assert isinstance(parsed, Feedback) and parsed.mistake == "script or sample"
