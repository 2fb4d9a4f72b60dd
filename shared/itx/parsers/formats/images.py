"""Images as a model takes them: upright, small enough, and without their metadata."""

from io import BytesIO
from typing import Literal

from PIL import Image, ImageOps

from itx.parsers.tasks import DrawPictures, PictureSize
from itx.platform.errors import ItxError

# Pillow's other formats are rare, and one of them would start Ghostscript.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_MEDIA_TYPES: tuple[Literal["image/png", "image/jpeg"], ...] = ("image/png", "image/jpeg")
_JPEG_QUALITY = 85


def open_image(name: str, data: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise ItxError("TOO_LARGE", f"{name} has too many pixels to open.") from None


def pages_in(image: Image.Image) -> int:
    """A TIFF's frames are pages, as from a scanner. Those of the other formats are animation."""
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def frame(image: Image.Image, index: int) -> Image.Image:
    image.seek(index)
    return image


def picture_of(image: Image.Image, task: DrawPictures) -> tuple[PictureSize, bytes]:
    is_photo = image.format in ("JPEG", "MPO")
    # A JPEG is then decoded at a fraction of its size.
    image.draft("RGB", (task.max_side, task.max_side))
    image = _on_white(ImageOps.exif_transpose(image))
    side = min(task.max_side, max(image.size))
    while side:
        image.thumbnail((side, side))
        # Small print stays sharp in a PNG, so that is tried first.
        for media_type in _MEDIA_TYPES[is_photo:]:
            if len(data := _encoded(image, media_type)) <= task.max_bytes:
                size = PictureSize(
                    media_type=media_type, width=image.width, height=image.height, size=len(data)
                )
                return size, data
        side = side * 3 // 4
    raise ItxError("TOO_LARGE", f"No image fits in {task.max_bytes:,} bytes.")


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 256)
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _encoded(image: Image.Image, media_type: str) -> bytes:
    output = BytesIO()
    image.info.clear()
    image.save(output, media_type.removeprefix("image/"), quality=_JPEG_QUALITY)
    return output.getvalue()
