import json
import shutil

import jsonschema
import pytest
import yaml

from itx.app.setup_format import FORMAT
from itx.apply.reading import Setup
from tests.support.applying import EXAMPLES, write
from tests.support.in_process import run_cli

ON_CALL = {
    "ONCALL_ROLE_ARN": "arn:aws:iam::123456789012:role/r",
    "ALERTS_CHANNEL": "C100",
    "ALERT_BOT": "B100",
    "ONCALL_APPROVER": "U100",
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crlf twice": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "trailing spaces": lambda text: text.replace("\n", " \t \n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


def read(folder, **env):
    setup = Setup(folder, env, FORMAT)
    assert setup.problems == []
    return {label: entry.fields for label, entry in setup.entries.items()}


def problems(folder, **env):
    return [
        (str(p.place).rpartition("/")[2], p.message) for p in Setup(folder, env, FORMAT).problems
    ]


@pytest.mark.parametrize("saved", SAVED_AS)
def test_files_read_alike_however_they_were_saved(tmp_path, saved):
    copy = shutil.copytree(EXAMPLES / "on-call", tmp_path / "copy")
    for path in copy.glob("*.*"):
        path.write_bytes(SAVED_AS[saved](path.read_text()))

    assert read(copy, **ON_CALL) == read(EXAMPLES / "on-call", **ON_CALL)


def test_a_legacy_encoding_is_refused_at_its_line(tmp_path):
    (tmp_path / "itx.yaml").write_bytes("presets:\n  - name: a\n    # café\n".encode("cp1252"))

    ((place, message),) = problems(tmp_path)

    assert (place, "Save it as UTF-8" in message) == ("itx.yaml:3", True)


def test_a_file_that_notepad_named_is_not_passed_over(tmp_path):
    write(write(tmp_path, "presets: []"), "presets: [{name: a}]", "more.yaml.txt")

    ((place, message),) = problems(tmp_path)

    assert (place, "Rename it more.yaml." in message) == ("more.yaml.txt", True)


def test_a_value_is_text_unless_its_field_wants_otherwise(tmp_path):
    write(
        tmp_path,
        """
        presets: [{name: no, prefix: 007, instructions: 09:00, debounceMs: "${MS}"}]
        approvalRules: [{path: on, hold: no}]
        schedules:
          - {key: 1.10, every: 60000, message: off}
          - {key: once, at: 2030-01-31 09:00:00, message: yes, channel: "${NONE:-}"}
        """,
    )

    assert list(read(tmp_path, MS="010").values()) == [
        {"name": "no", "prefix": "007", "instructions": "09:00", "debounceMs": 10},
        {"path": "on", "hold": False},
        {"key": "1.10", "every": 60000, "message": "off", "managed": True},
        {"key": "once", "at": "2030-01-31 09:00:00", "message": "yes", "managed": True},
    ]


def test_json_is_read_too(tmp_path):
    preset = {"name": "a", "instructions": "Résumé 😀", "debounceMs": 5}

    assert read(write(tmp_path, json.dumps({"presets": [preset]}))) == {"preset a": preset}


def test_a_variable_is_only_ever_text(tmp_path):
    write(tmp_path, "presets:\n- name: a\n  instructions: ${A}|${B:-b}|${EMPTY:-c}|$${A}|$5")
    awkward = "x\n- name: b\n  prefix: '${B}' # y"

    found = read(tmp_path, A=awkward + "\r", EMPTY="")

    assert found == {"preset a": {"name": "a", "instructions": awkward + "|b|c|${A}|$5"}}


def test_scripts_keep_their_template_literals_and_take_only_env_variables(tmp_path):
    write(tmp_path / "lib", 'const HOME = "${env:X}"; return `${HOME} $${1} $${env:X}`', "a.js")
    write(tmp_path, "schedules: [{key: a, every: 1h, codeFile: 'lib\\a.js'}]")

    code = read(tmp_path, HOME="/home", X='"é\\`$')["schedule a"]["code"]

    escaped = r"\u0022\u00e9\u005c\u0060\u0024"
    assert code == f'const HOME = "{escaped}"; ' + "return `${HOME} $${1} ${env:X}`"


def test_anchors_documents_and_files_add_up(tmp_path):
    write(
        tmp_path, "x-base: &b {prefix: p, debounceMs: 1}\npresets: [{<<: *b, name: a, prefix: q}]"
    )
    write(tmp_path, "presets: [{name: b}]\n---\npresets: [{name: c}]\n---\n", "more.YML")
    write(tmp_path, "\0", "._itx.yaml")

    found = read(tmp_path)

    assert list(found) == ["preset a", "preset b", "preset c"]
    assert found["preset a"] == {"name": "a", "prefix": "q", "debounceMs": 1}


BOMB = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("presets:\n\t- name: a", 2, "tab"),
        ("schedules:\n- key: a\n  cron: */5 * * * *", 3, "in quotes"),
        ("presets:\xa0\xa0x\n  name: a", 2, "no-break space"),
        ('presets: []\nname: "\\UFFFFFFFF"', 2, "names no character"),
        ("presets: []\na\0", 2, "has a NUL"),
        ("secrets: [${A}]", 1, "put a variable in quotes"),
        ('presets:\n- name: "a\n\nsecrets: []', 2, "quoted scalar"),
        ("presets:\n- name: !Ref a", 2, "Tags"),
        ("presets: []\n\x07", 2, "U+0007"),
        ("presets: []\npresets: []", 2, "given twice, first on line 1"),
        ("presets:\n- name: a\n- name: a", 3, "also given at"),
        ("preset: []", 1, "Did you mean presets?"),
        ("presets:\n  a: {}", 1, "is a list"),
        ("presets:\n- name: a\n  instruction: x", 3, "Did you mean instructions?"),
        ("presets:\n- name: a\n  limits:\n    dailyTokens: lots", 4, "whole number"),
        ("presets:\n- name: a\n  instructions: |\n    x\n\n    ${WHO}", 6, "WHO is not set"),
        ("presets:\n- name: a\n  instructions: ${a.b}", 3, "write $${"),
        ("slackChannels:\n- channel: ${WHERE}", 2, "WHERE is not set"),
        ("schedules:\n- key: a\n  channel: #alerts", 3, "# starts a comment"),
        ("schedules:\n- key: a\n  channel: alerts", 3, "not its name"),
        ("schedules:\n- key: a\n  code: a.js", 3, "Write codeFile: a.js"),
        ("schedules:\n- key: a\n  codeFile: a.js", 3, "There is no file"),
        ("schedules:\n- key: a\n  codeFile: itx.yaml", 3, "should be a .js"),
        ("schedules:\n- key: a\n  managed: false", 3, "not a field"),
        ("webhooks:\n- {name: a, verify: github, secretName: S, secret: x}", 2, "secrets set"),
        ("secrets:\n- KEY: value", 2, "never its value"),
        ("x-a: &a [*a]", 1, "limit of 20 levels"),
        pytest.param("x-a: " + "[" * 600, 1, "limit of 20 levels", id="deep"),
        pytest.param("x-0: &a0 [a]\n" + BOMB, 1, "limit of 100,000 values", id="aliases"),
        ("# nothing\nname: a\npresets:", 1, "declare nothing"),
    ],
)
def test_a_mistake_is_told_once_with_its_line_and_its_cause(tmp_path, text, line, cause):
    ((place, message),) = problems(write(tmp_path, text))

    assert place == f"itx.yaml:{line}"
    assert cause in message


def test_a_capability_and_a_server_in_another_file_cannot_share_a_name(tmp_path):
    write(tmp_path, "capabilities: [{name: ops, source: () => ctx}]", "a.yaml")
    write(tmp_path, "mcpServers: [{name: ops, url: 'https://mcp.invalid'}]", "b.yaml")

    ((place, message),) = problems(tmp_path)

    assert (place, message.endswith("a.yaml:1.")) == ("b.yaml:1", True)


def test_the_published_schema_is_current_and_fits_the_examples():
    published = (EXAMPLES / "itx.schema.json").read_text()
    printed = run_cli(None, "apply", "--schema").out
    assert published == printed, "Run: itx apply --schema > examples/itx.schema.json"

    validator = jsonschema.Draft202012Validator(json.loads(published))
    examples = [yaml.safe_load(path.read_text()) for path in EXAMPLES.glob("*/itx.yaml")]
    assert examples and not [error for each in examples for error in validator.iter_errors(each)]
    assert not validator.is_valid({"slackChannels": [{"channel": "#alerts"}]})
    assert not validator.is_valid({"schedules": [{"key": "a", "managed": False}]})
