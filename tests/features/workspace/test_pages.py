"""A list of files that is longer than one page."""

import random

from itx.features.workspace import files
from itx.features.workspace.files import File, Files, StoredPage, first_of, paged, size_of
from itx.features.workspace.paths import is_within

FILE = File(sha="0", size=3, blob="b")


def test_changing_one_file_loads_one_page():
    pages = paged({f"src/{n}": FILE for n in range(10_000)})
    stored = [
        StoredPage(first=first_of(page), count=len(page), size=size_of(page), blob=str(n))
        for n, page in enumerate(pages)
    ]
    loaded = set()
    old = Files(stored, lambda page: loaded.add(page.blob) or pages[int(page.blob)])
    new = old.changed({"src/5000x": FILE})
    assert (len(new), new.size, len(list(old.apart_from(new)))) == (10_001, 30_003, 200)
    assert len(loaded) == 1


def test_pages_agree_with_a_plain_dict(monkeypatch):
    monkeypatch.setattr(files, "_PAGE_FILES", 3)
    chance, paged_files, plain = random.Random(1), Files([], None), {}

    def path():
        return "/".join(chance.choices(["a", "a.b", "a0", "b"], k=chance.randint(1, 3)))

    for _ in range(300):
        changes = {path(): chance.choice([FILE, None]) for _ in range(chance.randint(1, 9))}
        paged_files, folder = paged_files.changed(changes), chance.choice(["", path()])
        plain = {at: file for at, file in (plain | changes).items() if file}
        assert list(paged_files) == sorted(plain) and len(paged_files) == len(plain)
        assert [at for at, _ in paged_files.within(folder)] == [
            at for at in sorted(plain) if is_within(at, folder)
        ]


def test_a_paged_workspace_keeps_its_files_and_frees_what_is_removed(world, monkeypatch):
    monkeypatch.setattr(files, "_PAGE_FILES", 3)
    world.result(
        """async (ctx) => {
            for (let n = 0; n < 12; n++) await ctx.workspace.writeFile(`d${n % 2}/${n}`, `t${n}`);
            await ctx.workspace.writeFile("d0/4", "again");
            await ctx.workspace.remove("d1");
        }"""
    )
    world.restart()
    assert world.result(
        "ctx.workspace.list().then((all) => "
        "Promise.all(all.map((file) => ctx.workspace.readFile(file.path))))"
    ) == ["t0", "t10", "t2", "again", "t6", "t8"]
    assert not {"t1", "t4"} & {*world.stored_texts()}
    world.result("ctx.workspace.remove('/')")
    assert not [text for text in world.stored_texts() if text.startswith(('{"files"', "t0"))]
