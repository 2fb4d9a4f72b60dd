"""The `mcpServers` section of a set-up."""

from pydantic import Field

from itx.api.definitions import Define, McpServer
from itx.apply.kinds import CAPABILITY
from itx.apply.sections import Section, secrets_in_headers


class McpEntry(McpServer):
    name: str
    instructions: str = Field("", description="How to use it. Goes into every prompt.")
    private: bool = Field(False, description="Only for agents whose presets name it.")

    def definition(self) -> Define:
        server = McpServer(url=self.url, headers=self.headers, keep_session=self.keep_session)
        return Define(
            name=self.name, instructions=self.instructions, mcp=server, private=self.private
        )


SECTION = Section(
    "mcpServers",
    "Scripts call their tools as ctx.NAME.",
    CAPABILITY,
    McpEntry,
    to_api=McpEntry.definition,
    secrets=secrets_in_headers,
)
