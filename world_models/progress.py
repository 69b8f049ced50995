"""Progress bars."""

import sys
from typing import Any

from tqdm import tqdm

LOG_INTERVAL = 60  # seconds


def progress(*arguments: Any, **options: Any) -> Any:
    """A `tqdm`. Without a terminal each update stays in some log, so it makes few."""
    if not sys.stderr.isatty():
        options |= {"mininterval": LOG_INTERVAL, "maxinterval": 10 * LOG_INTERVAL, "miniters": 0}
        if not options.get("leave", True):
            options["delay"] = LOG_INTERVAL
    return tqdm(*arguments, **options)
