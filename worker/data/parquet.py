"""Images in Parquet, laid out as Hugging Face publishes them: a column of encoded images, and `label`."""

from io import BytesIO
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gensweep.errors import InputError
from gensweep.worker.data.decoding import decode
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.sources import Images
from gensweep.worker.files import Folder

LABELS = ("label", "fine_label")  # the second is CIFAR-100's


def find_parquet(folder: Folder) -> dict[str, list[str]]:
    """The files of each split, in order; empty if the folder has none."""
    paths = [PurePosixPath(path) for path in sorted(folder.entries(recursive=True))]
    tables = [p for p in paths if p.suffix.lower() == ".parquet" and not any(n.startswith(".") for n in p.parts)]
    splits = {split: [p for p in tables if p.name.lower().startswith(split)] for split in ("train", "test")}
    if not any(splits.values()):
        return {}
    for split, files in splits.items():
        if not files:
            raise InputError(f"{folder.location} has no {split}*.parquet; --data needs both train and test images.")
        if len(parents := sorted({str(file.parent) for file in files})) > 1:
            raise InputError(
                f"{folder.location} has {split} images in several folders ({', '.join(parents)}); give --data one."
            )
    return {split: [str(file) for file in files] for split, files in splits.items()}


def read_parquet(folder: Folder, splits: dict[str, list[str]], info: DatasetInfo) -> Images:
    arrays: list[np.ndarray] = []
    for split in ("train", "test"):
        parts = [_read_file(folder, path, info) for path in splits[split]]
        arrays += [np.concatenate(column) for column in zip(*parts, strict=True)]
        if not len(arrays[-1]):
            raise InputError(f"{folder.location} has no {split} images; its {split}*.parquet files are empty.")
    return Images(*arrays)


def _read_file(folder: Folder, path: str, info: DatasetInfo) -> tuple[np.ndarray, np.ndarray]:
    place = folder.location_of(path)
    try:
        table = pq.ParquetFile(BytesIO(folder.read(path))).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{place} is not whole Parquet ({error}); copy it again.") from error
    encoded = [f.name for f in table.schema if pa.types.is_struct(f.type) and f.type.get_field_index("bytes") >= 0]
    labelled = [f.name for f in table.schema if f.name.lower() in LABELS and pa.types.is_integer(f.type)]
    if len(encoded) != 1 or len(labelled) != 1:
        raise InputError(
            f"{place} has the columns {', '.join(table.column_names)}; "
            "it needs one of encoded images (a struct with `bytes`) and one of whole numbers named `label`."
        )
    images = np.empty((len(table), *info.shape), np.uint8)
    labels = table[labelled[0]].to_pylist()
    for row, (cell, label) in enumerate(zip(table[encoded[0]].to_pylist(), labels, strict=True)):
        if label not in range(info.classes):
            raise InputError(f"{place}, row {row + 1}, has the label {label}; labels are 0 to {info.classes - 1}.")
        images[row] = decode(cell and cell["bytes"], info.shape, f"{place}, row {row + 1},")
    return images, np.array(labels, np.int64)
