import base64
import zipfile
from io import BytesIO

import pytest

from itx.app import capabilities
from itx.contexts.calls import Effect
from itx.contexts.methods import Methods, method
from itx.parsers.parsers import Parsers
from tests.support.defining import attempts, decide, define, hold
from tests.support.guarding import model_runs, taint_of, tainted_model_runs
from tests.support.sample_files import CHART, opened, pdf, put_file
from tests.support.web_server import Reply, redirect

ROWS = [
    {"name": "=1+1", "id": "007", "n": 1.234, "ok": True},
    {"name": "'@Müller", "id": "12345678901234567890", "n": -2, "ok": None},
]
HTML = {"content-type": "text/html"}


def content(world, path):
    return base64.b64decode(world.result(f"ctx.workspace.readFile('{path}', 'base64')"))


@pytest.fixture
def parsed(monkeypatch):
    """The name of the file of each job."""
    names, run = [], Parsers._run
    monkeypatch.setattr(Parsers, "_run", lambda *args: names.append(args[1]) or run(*args))
    return names


def test_a_file_from_excel_reaches_the_model_intact(world):
    world.send("a", "Hello.", policy="dont-trigger-request")
    put_file(world, "a.csv", "Name;Betrag\r\nMüller;12 €\r\n".encode("cp1252"), agent="a")
    code = """const text = await ctx.files.text('a.csv', { encoding: 'windows-1252' });
        return [text, (await ctx.files.table('a.csv')).rows]"""
    assert model_runs(world, code) == []
    seen = world.model.requests[-1].last
    assert "Müller;12 €" in seen and "Name: Müller" in seen


@pytest.mark.parametrize("path", ["a.csv", "a.tsv", "out/a.xlsx"])
def test_a_table_that_is_written_reads_back_the_same(world, path):
    code = """async (ctx, { path, rows }) => {
      await ctx.files.writeTable(path, rows);
      return ctx.files.table(path);
    }"""
    found = world.result(code, vars={"path": path, "rows": ROWS})
    assert (found["rows"], found["total"], found["ambiguous"]) == (ROWS, 2, [])


def test_no_text_is_written_as_a_formula(local_world):
    rows = "[['=h'], ['=1+1'], ['{=A1}'], ['-1+2'], [-3], [{ a: 1 }]]"
    local_world.result(
        f"for (const p of ['a.csv', 'a.xlsx']) await ctx.files.writeTable(p, {rows})"
    )
    assert content(local_world, "a.csv").decode().split() == [
        *("\ufeff'=h", "'=1+1", "{=A1}", "'-1+2", "-3", '"{""a"":1}"')
    ]
    book = zipfile.ZipFile(BytesIO(content(local_world, "a.xlsx")))
    assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_a_chart_is_a_png_in_the_workspace(local_world):
    local_world.result("(ctx, spec) => ctx.files.chart('out/a.png', spec)", vars=CHART)
    assert opened(content(local_world, "out/a.png")).format == "PNG"


def test_pages_are_whole_and_the_file_is_parsed_once_until_it_changes(local_world, parsed):
    code = """
      const write = (n) => ctx.workspace.writeFile(
        "a.csv", "n,m\\n" + Array.from({ length: n }, (_, i) => `${i},x`).join("\\n"));
      await write(4500);
      const page = (offset) => ctx.files.table("a.csv", { offset, limit: 1700, columns: ["n"] });
      const pages = await Promise.all([0, 1700, 3400, 5100].map(page));
      const rows = pages.flatMap((each) => each.rows);
      await write(3);
      const inOrder = rows.every((row, i) => row.n === i);
      return [rows.length, inOrder, rows[0], pages[3].total, (await page(0)).total];
    """
    assert local_world.result(code) == [4500, True, {"n": 0}, 4500, 3]
    assert parsed == ["a.csv", "a.csv"]


def test_what_does_not_fit_one_result_is_refused_with_a_page_that_does(local_world):
    put_file(local_world, "a.csv", b"a_long_name\n" + b"12345\n" * 3_000)
    world = local_world.restart(ITX_MAX_VALUE_BYTES="10000")
    for call in ("table", "text"):
        error = world.error(f"ctx.files.{call}('a.csv')")
        assert error["code"] == "TOO_LARGE"
        advised = error["message"].partition("as in ")[2].partition("}")[0]
        assert world.result(f"ctx.files.{call}('a.csv', {advised} }})")


def test_pages_of_text_join_up_wherever_they_are_cut(local_world):
    code = """
      await ctx.workspace.writeFile("a.txt", "a😀😀b");
      const page = (offset) => ctx.files.text("a.txt", { offset, limit: 2 });
      return Promise.all([0, 2, 4, 6].map(page));
    """
    assert local_world.result(code) == ["a😀", "😀", "b", ""]


def test_a_wrong_call_says_so_and_writes_nothing(local_world):
    put_file(local_world, "a.pdf", pdf("Words"))
    put_file(local_world, "a.csv", b"a\n1")
    assert attempts(
        local_world,
        "ctx.files.table('none.csv')",
        "ctx.files.table('a.pdf')",
        "ctx.files.table('a.csv', { columns: ['b'] })",
        "ctx.files.table('a.csv', { encoding: 'klingon' })",
        "ctx.files.writeTable('a.txt', [])",
        "ctx.files.writeTable('../a.csv', [])",
        "ctx.files.writeTable('b.xlsx', [{ a: 'x'.repeat(40_000) }])",
        "ctx.files.chart('a.svg', {})",
        "(await ctx.workspace.list()).length",
    ) == ["NOT_FOUND", *["BAD_REQUEST"] * 5, "TOO_LARGE", "BAD_REQUEST", 2]


def test_a_replay_neither_reads_nor_writes_again(world, parsed):
    code = """
      await ctx.files.writeTable("a.csv", [{ n: 1 }]);
      const { rows } = await ctx.files.table("a.csv");
      await ctx.sleep(3600_000);
      return [rows, await ctx.workspace.readFile("a.csv")];
    """
    parked = world.run(code)
    put_file(world, "a.csv", b"changed")
    world.restart().advance(3601)
    assert world.execution(parked["executionId"])["result"] == [[{"n": 1}], "changed"]
    assert len(parsed) == 2


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("workspace.writeFile", "writeTable('a.csv', [])"),
        ("workspace.writeFile", "chart('a.png', {})"),
        ("workspace.readFile", "table('a.csv')"),
        ("workspace.readFile", "text('a.csv')"),
        ("fetch", "text('https://example.com/')"),
    ],
)
def test_a_rule_on_the_older_call_holds_the_new_one(local_world, rule, call):
    hold(local_world, rule)
    run = local_world.run(f"ctx.files.{call}")
    decide(local_world, "deny")
    assert local_world.execution(run["executionId"])["error"]["code"] == "DENIED"


def test_files_carry_taint_from_their_writer_to_each_reader(local_world, web):
    world, executions = local_world, local_world.kernel.executions
    web.route("/a", Reply(body="outside"))
    world.result(f"ctx.files.writeTable('a.csv', [[await ctx.files.text('{web.url('/a')}')]])")
    # The second of each is answered from the cache.
    for call in ("table", "table", "text", "text"):
        run = world.run(f"ctx.files.{call}('a.csv')")
        assert run["ok"] and executions.get("default", run["executionId"]).value.taint


def test_a_tainted_agent_uses_its_files_unasked_but_not_a_url_of_its_own(local_world, web):
    code = "await ctx.files.writeTable('a.csv', [{ n: 1 }]); return ctx.files.table('a.csv')"
    assert tainted_model_runs(local_world, code) == []
    (held,) = tainted_model_runs(local_world, f"return ctx.files.text('{web.url('/?q=1')}')", "b")
    assert held["method"] == "GET" and web.requests == []


def test_a_page_is_read_as_text_and_its_links_can_be_followed(local_world, web):
    web.route("/start", redirect("/dir/a"))
    web.route("/dir/a", Reply(body="<script>x</script><p><a href=b.pdf>Next</a>", headers=HTML))
    web.route("/dir/b.pdf", Reply(body=pdf("The end")))
    text = f"Read {web.url('/start')}"
    code = f"return ctx.files.text('{web.url('/start')}')"
    assert model_runs(local_world, code, text=text) == [] and taint_of(local_world, "a")
    assert f"[Next]({web.url('/dir/b.pdf')})" in local_world.model.requests[-1].last
    assert model_runs(local_world, f"return ctx.files.text('{web.url('/dir/b.pdf')}')") == []
    assert "The end" in local_world.model.requests[-1].last


def test_a_url_needs_fetch_and_a_good_answer(local_world, web):
    web.route("/gone", Reply(404, body="<p>Gone", headers=HTML))
    call = f"files.text('{web.url('/gone')}')"
    narrowed = f"(await ctx.fork({{ capabilities: ['files'] }})).{call}"
    assert attempts(local_world, narrowed, f"ctx.{call}") == ["FORBIDDEN", "UPSTREAM"]
    assert len(web.requests) == 1


def test_a_definition_named_files_keeps_its_name(local_world):
    define(local_world, "files", "() => ({ table: () => 'first' })")
    code = """
      const before = await ctx.files.table("a");
      const source = "() => ({ table: () => 2 })";
      await ctx.caps.define({ name: "files", instructions: "Newer.", source });
      return [before, await ctx.files.table("a")];
    """
    assert local_world.result(code) == ["first", 2]


def test_a_plugin_named_files_keeps_its_name(local_world, monkeypatch):
    class Own(Methods):
        name = "files"

        def instructions(self, scope):
            return "Ours."

        @method(Effect.READ)
        def table(self, call) -> str:
            return "ours"

    class EntryPoint:
        def load(self):
            return lambda catalogue, services: catalogue.add(Own())

    monkeypatch.setattr(capabilities, "entry_points", lambda group: [EntryPoint()])
    world = local_world.restart()
    assert world.result("ctx.files.table()") == "ours"
    assert "files" not in world.kernel.registry.catalogue.shipped


def test_the_default_prompt_teaches_it_in_under_15000_characters(local_world):
    model_runs(local_world, "return 1")
    prompt = local_world.model.requests[0].system
    assert "ctx.files.table" in prompt and len(prompt) < 15_000
