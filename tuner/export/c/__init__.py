"""`--format c`: the runtime of mobile/library, with tables generated from the declarations."""

from collections.abc import Sequence

from tuner.export import Request
from tuner.export.c.contents import Part, gather
from tuner.export.c.folder import write_folder
from tuner.export.c.samples import samples_c
from tuner.export.c.tables import sizes_h, tables_c
from tuner.paths import data_dir


def write(request: Request) -> None:
    parts = gather(request.entries, request.kernel)
    if request.max_programs is not None:
        from tuner.export.c.budget import limit_programs
        from tuner.store.database import Store

        with Store(request.database) as store:
            limit = request.max_programs
            parts = limit_programs(parts, store, limit, request.layers, request.report)
    write_folder(request.output, files(parts))


def files(parts: Sequence[Part]) -> dict[str, bytes]:
    runtime = data_dir("mobile") / "library"
    copied = {
        path.relative_to(runtime).as_posix(): path.read_bytes()
        for path in sorted(runtime.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    generated = {
        "src/sizes.h": sizes_h(parts),
        "src/tables.c": tables_c(parts),
        "selftest/samples.c": samples_c(parts),
    }
    return copied | {name: text.encode() for name, text in generated.items()}
