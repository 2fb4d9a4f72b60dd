"""Showing an image or a PDF's pages to a thread's model, with the outcome of the script."""

from dataclasses import dataclass

from itx.agents.attachments import Attachments
from itx.agents.events import AttachedFile, FileViewed
from itx.contexts.calls import Call
from itx.contexts.files import StoredFile
from itx.features.files.arguments import Pages, Viewed
from itx.models.model import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE
from itx.parsers.parsers import Parsers
from itx.platform.errors import ItxError
from itx.streams.heads import StreamId
from itx.streams.streams import Streams


@dataclass(frozen=True)
class Viewer:
    streams: Streams
    attachments: Attachments
    parsers: Parsers

    def show(self, call: Call, file: StoredFile, wanted: Pages) -> Viewed:
        """A call that is made again after a crash stores and shows nothing twice."""
        stream = StreamId.of_agent(call.project, call.scope.agent or "")
        head = self.streams.head(stream) if call.scope.agent else None
        if head is None:
            raise ItxError("BAD_REQUEST", "Only an agent's script has a model to show a file to.")
        shown = self.attachments.added(head.value, call.id)
        if shown is None:
            self.parsers.limits.check_file(file.path, file.size)
            drawn = self.parsers.of(call.project).pictures(
                file.path,
                file.content(),
                max_side=MAX_IMAGE_SIDE,
                max_bytes=MAX_IMAGE_BYTES,
                first_page=wanted.page,
                max_pages=wanted.count,
            )
            about = AttachedFile(
                name=file.path.rpartition("/")[2],
                path=file.path,
                size=file.size,
                first_page=wanted.page,
                pages=drawn.pages,
            )
            staged = self.attachments.stage(head.value, call.id, about, drawn.pictures)
            shown = self.attachments.add(stream, head.value, staged)
        # The model sees the file even if the script is cancelled, so the event carries its taint.
        taint = call.taint or file.taint
        viewed = FileViewed(execution_id=call.execution_id, file=shown, taint=taint)
        self.streams.append(stream, [viewed.draft(call.id)])
        pages = range(shown.first_page, shown.first_page + len(shown.pictures))
        return Viewed(path=file.path, pages=shown.pages, shown=list(pages))
