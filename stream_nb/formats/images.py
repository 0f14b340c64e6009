"""The values of image fields: PNG or JPEG files in base64."""

import base64
import io

import numpy as np

from stream_nb import limits
from stream_nb.errors import require
from stream_nb.formats import reasons
from stream_nb.formats.columns import Columns
from stream_nb.jit import Bytes

_SIDE = 512  # larger images are shrunk, which bounds the work for each
_NO_PIXELS = np.empty((0, 1, 3), np.uint8)


class ImageColumn:
    """Decodes a record's image only when asked, as small files can hold a great many pixels."""

    def __init__(self, columns: Columns, column: int) -> None:
        require("PIL.Image", "images")
        self._columns, self._column, self._files = columns, column, columns.values(column)

    def pixels(self, row: int) -> Bytes:
        """Pixels as [y, x, red or green or blue]. A record with a bad image is rejected."""
        if not self._files[row] or self._columns.errors[row]:
            return _NO_PIXELS
        try:
            if (pixels := _decode(base64.b64decode(self._files[row]))) is not None:
                return pixels
            self._columns.reject(row, reasons.TOO_MANY_PIXELS, self._column)
        except Exception:  # Pillow raises many kinds of error on damaged files
            self._columns.reject(row, reasons.BAD_IMAGE, self._column)
        return _NO_PIXELS


def _decode(file: bytes) -> Bytes | None:
    """None if there are too many pixels."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    # Opening through the plug-ins reads only the header, and admits no other format.
    is_png = file.startswith(b"\x89PNG")
    reader = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    image: Image.Image = reader(io.BytesIO(file))
    if image.width * image.height > limits.PIXELS:
        return None
    if image.mode == "I;16":  # converting would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if max(image.size) > _SIDE:
        image = image.reduce(-(-max(image.size) // _SIDE))
    return np.asarray(image)
