from tests.support.in_process import client_of, run_cli
from tests.support.model_server import script

DOUBLE = """const text = await ctx.workspace.readFile("inbox/n.txt");
await ctx.workspace.writeFile("out/n.txt", text + text);
await ctx.chat.sendMessage({ message: "Doubled.", files: ["out/n.txt"] })"""


def test_chat_attaches_a_file_and_saves_the_answers_beside_it(local_world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "n.txt").write_text("42")
    local_world.model.say(script(DOUBLE), script(DOUBLE))

    unsaved = run_cli(local_world, "chat", "a", "-m", "Double it", "--file", "n.txt")
    saved = run_cli(local_world, "chat", "a", "-m", "Again", "--save-to", ".")
    fetched = run_cli(local_world, "download", "a", "outbox/n.txt", "--to", "more")

    assert "itx download a outbox/n.txt" in unsaved.err
    assert (saved.code, fetched.out) == (0, "more/n.txt\n")
    texts = {str(it.relative_to(tmp_path)): it.read_text() for it in tmp_path.rglob("n*.txt")}
    assert texts == {"n.txt": "42", "n-2.txt": "4242", "more/n.txt": "4242"}


def test_the_client_downloads_a_large_file_from_wherever_it_lies(world):
    world.result("(ctx) => ctx.workspace.writeFile('a b/ü#.txt', 'x'.repeat(4.5e6))", agent="a")

    assert client_of(world).files.download("a", "a b/ü#.txt") == b"x" * 4_500_000
