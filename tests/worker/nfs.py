"""A stand-in for an NFS client. Run as a program, it is gensweep's command line on such a client."""

import os
from contextlib import suppress

from pyarrow import fs

from gensweep.worker.files import Folder


class CachingClient(fs.LocalFileSystem):
    """It remembers which file a name meant, or that it meant none, and each file's attributes.

    Only opening a file asks the server again, and only about that same file: close-to-open consistency.
    """

    def __init__(self):
        super().__init__()
        self.files, self.attributes = {}, {}

    def look_up(self, path):
        if path not in self.files:
            self.files[path], self.attributes[path] = None, super().get_file_info(path)
            with suppress(FileNotFoundError):
                self.files[path] = os.open(path, os.O_RDONLY)
        return self.files[path]

    def get_file_info(self, asked):
        if isinstance(asked, fs.FileSelector):
            return super().get_file_info(asked)
        self.look_up(asked)
        return self.attributes[asked]

    def serve(self, folder):
        folder._fs, folder._read_from_disk = self, self.read

    def read(self, path):
        if (descriptor := self.look_up(path)) is None:
            raise FileNotFoundError(path)
        with open(f"/dev/fd/{descriptor}", "rb") as file:
            return file.read()

    def forget(self, path):
        if (descriptor := self.files.pop(path, None)) is not None:
            os.close(descriptor)


def mount_everything():
    client, open_folder = CachingClient(), Folder.__init__

    def open_through_client(folder, location):
        open_folder(folder, location)
        client.serve(folder)

    def seen_at_once(change):
        def wrapper(folder, path, *content):
            change(folder, path, *content)
            client.forget(folder.location_of(path))

        return wrapper

    Folder.__init__ = open_through_client
    Folder.write, Folder.delete = seen_at_once(Folder.write), seen_at_once(Folder.delete)


if __name__ == "__main__":
    from gensweep.orchestrator.cli import main

    mount_everything()
    main()
