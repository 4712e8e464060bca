"""`--format json`: the table that `Dispatcher(table=...)` loads."""

from tuner.export import Request
from tuner.files import write_atomically
from tuner.table import jsonfile


def write(request: Request) -> None:
    write_atomically(request.output, jsonfile.dumps(request.entries).encode())
