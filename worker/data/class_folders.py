"""Images in folders by class: train/CLASS/… and test/CLASS/…."""

from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from gensweep.errors import InputError
from gensweep.worker.data.decoding import decode
from gensweep.worker.data.sources import Images
from gensweep.worker.files import Folder

ENDINGS = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
HELD_OUT = ("test", "val", "valid", "validation")  # the first that there is
MOST_VALUES = 10**10  # 40 GB on the device

Labelled = list[tuple[str, int]]  # paths and labels


def find_images(folder: Folder, size: int) -> tuple[Labelled, Labelled]:
    """The training and the test images. Classes are numbered in the order of their names."""
    splits: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in map(PurePosixPath, sorted(folder.entries(recursive=True))):
        is_hidden = any(name.startswith(".") for name in path.parts)
        if path.suffix.lower() in ENDINGS and len(path.parts) > 1 and not is_hidden:
            splits[path.parts[0].lower()].append((str(path), path.parts[1] if len(path.parts) > 2 else ""))
    train, test = splits["train"], next((splits[name] for name in HELD_OUT if splits[name]), [])
    if not (train and test):
        raise InputError(
            f"{folder.location} has no images in {'test' if train else 'train'}/; "
            "lay them out as train/CLASS/IMAGE and test/CLASS/IMAGE."
        )
    labels = {name: label for label, name in enumerate(sorted({name for _, name in train} - {""}))}
    if stray := next((path for path, name in train + test if name not in labels), None):
        raise InputError(f"{folder.location_of(stray)} is in no folder of a class that train/ has; move or remove it.")
    if len(labels) < 2:
        raise InputError(f"{folder.location} has one class in train/; give each class a folder of its own.")
    if (count := len(train) + len(test)) * 3 * size**2 > MOST_VALUES:
        raise InputError(
            f"{count:,} images of {size}×{size} are over the limit of {MOST_VALUES:,} values; lower `image_size`."
        )
    return [(path, labels[name]) for path, name in train], [(path, labels[name]) for path, name in test]


def read_images(folder: Folder, splits: tuple[Labelled, Labelled], size: int) -> Images:
    def fit(image: Image.Image) -> Image.Image:
        return ImageOps.fit(ImageOps.exif_transpose(image), (size, size))

    arrays: list[np.ndarray] = []
    for split in splits:
        images = [decode(folder.read(path), (size, size, 3), folder.location_of(path), fit) for path, _ in split]
        arrays += [np.stack(images), np.array([label for _, label in split], np.int64)]
    return Images(*arrays)
