"""An encoded image as 8-bit pixels."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageMode

from gensweep.errors import InputError

Shape = tuple[int, ...]


def decode(
    content: object, shape: Shape, place: str, fit: Callable[[Image.Image], Image.Image] | None = None
) -> np.ndarray:
    """`fit` brings an image to the size of `shape`; without it, one of another size is an error."""
    height, width, channels = shape
    try:
        image: Image.Image = Image.open(BytesIO(content if isinstance(content, bytes) else b""))
        if not fit and image.size != (width, height):
            raise InputError(
                f"{place} is {image.width}×{image.height} pixels, and this sweep's data set is {width}×{height}; "
                "check --data and the sweep's `dataset`."
            )
        if np.dtype(ImageMode.getmode(image.mode).typestr).itemsize > 1:  # `convert` would clip them without a word
            raise InputError(f"{place} has more than 8 bits a channel; scale the images to 8.")
        image = image.convert("RGB" if channels == 3 else "L")
        return np.asarray(fit(image) if fit else image).reshape(shape)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{place} holds no image that can be decoded; copy the file again.") from error
