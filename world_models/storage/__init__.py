"""Our stored folders and files: atomic, versioned and free of pickles."""

from eendream.storage.files import (
    PARTIAL,
    naming,
    read_json,
    reading,
    require_new,
    require_self_contained,
    unused_name,
    write_json,
    writing,
)
from eendream.storage.folders import (
    CONFIG,
    WEIGHTS,
    claim,
    digest,
    find,
    read_config,
    read_recipe,
    require_resumable,
    shipped,
    write_config,
)
from eendream.storage.tensors import halved, read_notes, read_tensors, write_tensors
