"""Skills, from a set-up's folder to an agent's prompt and scripts."""

import pytest

from itx.features.skills.front_matter import front_matter
from tests.support.applying import applied, run_apply, write
from tests.support.guarding import model_runs, taint_of
from tests.support.in_process import run_cli
from tests.support.refusals import refused

PDF = """---
name: pdf
description: Fill forms. Use when: a PDF is attached, as in ticket #7.
allowed-tools: Bash(python:*)
metadata:
  version: "1.0"
---
Read references/forms.md, ${FIRST}.
"""


def skill(folder, name, text, **files):
    for path, content in {"SKILL.md": text, **files}.items():
        file = folder / "skills" / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "skills" / name


def test_another_products_skill_loads_as_it_is(world, tmp_path):
    folder = tmp_path / "setup"
    files = {
        "references/forms.md": "Forms.",
        "scripts/fill.py": "",
        "a.png": b"\x89P\0",
        ".env": "K",
    }
    made = skill(folder, "pdf", "\ufeff" + PDF.replace("\n", "\r\n"), **files)
    (made / "link.md").symlink_to(made / ".env")

    ran = run_apply(world, folder)
    assert ran.code == 0 and "create skill pdf" in ran.out
    assert "fill.py: This cannot run here" in ran.err and "link.md: This is left out" in ran.err
    assert applied(world, folder) == "No changes.\n"

    assert model_runs(world, "return ctx.skills.read('pdf')") == []
    first, second = world.model.requests
    assert "pdf: Fill forms. Use when: a PDF is attached, as in ticket #7." in first.system
    assert "forms.md" not in first.system and "${FIRST}" in second.last
    assert taint_of(world, "a") is None
    paths = "['./references/forms.md', 'a.png', '.env', 'link.md', '../pdf/a.png']"
    reads = f"Promise.all({paths}.map((it) => ctx.skills.read('pdf', it).catch((e) => e.code)))"
    assert world.result(reads) == ["Forms.", {"base64": "iVAA"}, *["NOT_FOUND"] * 3]
    assert run_cli(world, "skills", "show", "pdf").out == PDF


def test_every_agent_has_them_unless_its_preset_lists_some(local_world, tmp_path):
    world, folder = local_world, tmp_path / "setup"
    for name in ("one", "two"):
        skill(folder, name, f"---\ndescription: About {name}.\n---\nBody.")
    presets = """
        presets:
          - { name: few, prefix: few, skills: [one] }
          - { name: none, prefix: none, skills: [] }
          - { name: narrow, prefix: narrow, capabilities: [chat] }
    """
    applied(world, write(folder, presets))
    for agent, names in {"few": ["one"], "none": [], "narrow": ["one", "two"]}.items():
        model_runs(world, "return ctx.skills.read('two')", agent)
        last = world.model.requests[-1]
        assert [name for name in ("one", "two") if f"About {name}." in last.system] == names
        assert ("Body." in last.last) is ("two" in names)

    (folder / "skills/two/SKILL.md").unlink()
    assert "needs a SKILL.md" in run_apply(world, folder, "--prune").err
    (folder / "skills/two").rmdir()
    assert "delete skill two" in applied(world, folder, "--prune")
    assert world.ok("GET", "/skills")["skills"] == [{"name": "one", "description": "About one."}]


@pytest.mark.parametrize(
    "written",
    [
        *("A b: c", '"A b: c"', ">-\n  A\n  b: c", "|\n  A b:\n  c", "A\n  b: c", "\n  'A b: c'"),
        *("\n  A b:\n  c", "A\n\tb: c", ">\n\tA b: c", '"A b: c" # Why.', "A b: c\n# Why."),
        *("A b: c\nmetadata:\n  description: d: e", "A b: c\nargument-hint: [a] [b]\nx: '"),
    ],
)
def test_a_description_may_be_written_in_any_style(written):
    assert front_matter(f"---\ndescription: {written}\nname: a\n---")["description"] == "A b: c"


@pytest.mark.parametrize("written", ['"Deploy" runbook', '"Deploy": a runbook', "'Tis", "> 5 GB"])
def test_a_description_that_only_starts_like_yaml_is_kept_whole(written):
    assert front_matter(f"---\ndescription: {written}\n---")["description"] == written


def test_apply_says_what_will_not_work_as_its_author_meant(local_world, tmp_path):
    fields = "description: Ship.\ndisable-model-invocation: true\nallowed-tools:\n- Bash"
    made = skill(tmp_path / "setup", "Ship it", f"---\n{fields}\n---\n" + "Step.\n" * 6_000)
    assert "Ship it: A folder names its skill" in run_apply(local_world, tmp_path / "setup").err

    made.rename(made.with_name("ship"))
    warned = run_apply(local_world, tmp_path / "setup").err
    assert "allowed-tools grants nothing" in warned and "30,000 characters at once" in warned
    (listed,) = local_world.ok("GET", "/skills")["skills"]
    assert listed["description"] == "Use it only when a person asks for it by name. Ship."


@pytest.mark.parametrize(
    ("text", "why"),
    [("# A", "front matter"), ("---\nname: a\n---\n", "description")],
)
def test_an_unusable_skill_is_refused_with_the_cause(text, why):
    with refused("BAD_REQUEST", why):
        front_matter(text)
