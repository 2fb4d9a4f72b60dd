"""SQLite tells a reader when what it has read is written."""

from itx.platform.table import Delete, Key, Put
from itx.platform.watching import watching


def test_a_watch_hears_of_its_rows_and_partitions_only_while_it_lasts(local_backend):
    table, heard = local_backend.table, []
    with watching(lambda: heard.append("change")):
        table.get([Key("rows", "a")])
        list(table.query("list"))
        table.write([Put(Key("rows", "b"), "{}")])
        assert heard == []
        table.write([Put(Key("rows", "a"), "{}")])
        table.write([Put(Key("list", "new"), "{}")])
    table.write([Delete(Key("rows", "a"))])
    assert len(heard) == 2
