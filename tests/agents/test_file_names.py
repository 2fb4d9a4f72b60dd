import pytest

from itx.agents.file_names import safe_name
from itx.features.workspace.paths import clean


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Umsätze 2026 (1).xlsx", "Umsätze 2026 (1).xlsx"),
        ("Screenshot at 9.41\u202fAM.png", "Screenshot at 9.41 AM.png"),
        ("u\u0308.txt", "ü.txt"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\a\\b.csv", "b.csv"),
        ("Q1%20up 5%.pdf", "Q1_20up 5%.pdf"),
        ("..", "file"),
        ("", "file"),
        (".git", "git"),
        ("GIT~1", "GIT_1"),
        ('a\n```"b\0\u202e\ud800.txt', "a ____b.txt"),
        ("é" * 400 + ".tar.gz", "é" * 75 + ".tar.gz"),
    ],
)
def test_any_name_becomes_one_that_a_workspace_takes(given, kept):
    assert safe_name(given) == kept == clean(kept)
