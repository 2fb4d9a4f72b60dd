import pytest

from itx.app.setup_format import FORMAT
from itx.apply.reading import Setup
from itx.apply.sections import PRESETS, Format


def test_limits_are_made_first_and_what_starts_work_last():
    assert ", ".join(kind.noun for kind in FORMAT.kinds) == (
        "binding of secret, approval rule, budget, outgoing webhook, AWS role, repository, "
        "preset, capability, Slack channel, schedule, webhook"
    )


def test_a_section_that_is_listed_twice_is_an_error():
    with pytest.raises(ValueError, match="presets is listed twice"):
        Format([PRESETS, PRESETS])


def test_only_the_listed_sections_are_read(tmp_path):
    (tmp_path / "itx.yaml").write_text("presets: []\nwebhooks: []\n")
    (problem,) = Setup(tmp_path, {}, Format([PRESETS])).problems
    assert problem.message.startswith("'webhooks' is not a section.")
