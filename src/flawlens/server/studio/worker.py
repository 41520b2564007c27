"""The child process of a job: `python -m flawlens.server.studio.worker JOB_FOLDER`."""

import json
import os
import sys
import threading
import traceback
from pathlib import Path

import flawlens

REQUEST_FILE, ERROR_FILE = "request.json", "error.txt"


def main(folder: Path) -> None:
    threading.Thread(target=_end_with_the_studio, daemon=True).start()
    request = json.loads((folder / REQUEST_FILE).read_bytes())
    try:
        getattr(flawlens, request["verb"])(**request["arguments"])
    except Exception as error:
        traceback.print_exc()
        (folder / ERROR_FILE).write_text(str(error) or type(error).__name__, "utf-8", "backslashreplace")


def _end_with_the_studio() -> None:
    """It holds the other end of standard input, which closes however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
