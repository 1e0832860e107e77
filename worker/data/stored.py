"""The store's copy of a downloaded data set, from which nodes take it, so that only the driver needs the internet."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO

from gensweep.errors import StoreError
from gensweep.worker.config import DatasetSpec, Options
from gensweep.worker.data.cache import cached, cached_download, load_tensors, pack, unpack
from gensweep.worker.data.sources import SOURCES, Images
from gensweep.worker.data.tensors import Tensors
from gensweep.worker.store import Store, layout
from gensweep.worker.store.store import Damaged, parse_object

MEND_SECONDS = 10


class DamagedCopy(StoreError):
    """A node waits, as for any trouble with the store: the driver writes the copy again."""


def is_downloaded(dataset: DatasetSpec, data: str | None) -> bool:
    return data is None and dataset.name in SOURCES and not SOURCES[dataset.name].is_bundled


def images_at_hand(dataset: DatasetSpec, options: Options) -> tuple[Images, str] | None:
    """A published data set and its fingerprint, if this machine or the store has it."""
    return cached_download(dataset) or StoredImages(Store(options.store), dataset.name).load()


def tensors_for(dataset: DatasetSpec, options: Options) -> tuple[Tensors, str]:
    """As `load_tensors`, but nothing is downloaded that the store has."""
    if is_downloaded(dataset, options.data) and (found := images_at_hand(dataset, options)):
        return found[0].tensors(), found[1]
    return load_tensors(dataset, options.data)


@dataclass(frozen=True)
class StoredImages:
    """Two files: the arrays, and a record of their fingerprint, which also says that the store should have them."""

    store: Store
    name: str

    def load(self) -> tuple[Images, str] | None:
        """None if no launch has put them there."""
        if not (fingerprint := self._recorded()):
            return None
        # Cached apart from this machine's own download, so that what one store holds never reaches another's runs.
        return cached(self.name, f"stored {fingerprint}", partial(self._read, fingerprint))

    def is_whole(self, fingerprint: str) -> bool:
        try:
            return self._recorded() == fingerprint and bool(self._read(fingerprint))
        except DamagedCopy:
            return False

    def write(self, images: Images, fingerprint: str) -> None:
        self.store.write(layout.images_file(self.name), pack(images))
        self.store.write_json(layout.images_record(self.name), {"fingerprint": fingerprint})

    def keep_mending(self, images: Images, fingerprint: str) -> None:
        """For as long as this process lives, write the copy again whenever a node has set it aside."""

        def watch() -> None:
            while True:
                time.sleep(MEND_SECONDS)
                with suppress(StoreError):
                    if not self._is_in_place(fingerprint):
                        self.write(images, fingerprint)

        threading.Thread(target=watch, daemon=True).start()

    def _is_in_place(self, fingerprint: str) -> bool:
        try:
            return self._recorded() == fingerprint and self.store.exists(layout.images_file(self.name))
        except DamagedCopy:
            return False

    def _recorded(self) -> str | None:
        path = layout.images_record(self.name)
        try:
            return self.store.load(path, lambda content: str(parse_object(content)["fingerprint"]))
        except Damaged as error:
            raise self._damaged(path) from error

    def _read(self, fingerprint: str) -> Images:
        def parse(content: bytes) -> Images:
            images = unpack(BytesIO(content))
            if images.fingerprint() != fingerprint:
                raise ValueError("other images")
            return images

        path = layout.images_file(self.name)
        if images := self.store.salvage(path, parse):
            return images
        raise self._damaged(path)

    def _damaged(self, path: str) -> DamagedCopy:
        return DamagedCopy(f"{self.store.location_of(path)} is damaged or missing; launch again, which writes it anew.")
