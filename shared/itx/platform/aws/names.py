"""Which AWS resources to use. The template sets each name; without it they follow the stage."""

from pydantic import Field

from itx.platform.aws.clients import Clients
from itx.platform.settings import Settings


class ResourceNames(Settings):
    stage: str = Field("dev", pattern=r"^[a-z][a-z0-9-]{0,19}$")
    table: str = Field(default_factory=lambda given: f"itx-{given['stage']}")
    turns_queue: str = Field(default_factory=lambda given: f"itx-{given['stage']}-turns.fifo")
    executions_queue: str = Field(
        default_factory=lambda given: f"itx-{given['stage']}-executions.fifo"
    )
    root_key_secret: str = Field(default_factory=lambda given: f"itx-{given['stage']}-root-key")
    bucket: str | None = None
    settings_secret: str | None = None
    admin_token_secret: str | None = None
    parser_function: str | None = None

    def bucket_name(self, clients: Clients) -> str:
        """Bucket names are shared by all of AWS, so the default one holds account and region."""
        if self.bucket:
            return self.bucket
        account = clients.sts.get_caller_identity()["Account"]
        return f"itx-{self.stage}-{account}-{clients.s3.meta.region_name}"
