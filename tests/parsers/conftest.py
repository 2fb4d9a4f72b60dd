import pytest

from itx.parsers.parsers import Parsers
from itx.parsers.processes import ChildProcesses
from itx.parsers.tasks import ParserLimits


@pytest.fixture(scope="session")
def parsers():
    return Parsers(ChildProcesses(), ParserLimits())
