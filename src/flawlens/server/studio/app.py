"""`flawlens studio`."""

import mimetypes
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from flawlens.api.preparing import check_request
from flawlens.console import say
from flawlens.server.base import create_app, run
from flawlens.server.studio import job_routes, labelling_routes, review_routes, viewing_routes
from flawlens.server.studio.session import Options, open_session
from flawlens.training.overrides import user_settings

PORT = 8701
LARGEST_REQUEST = 8 * 10**6

# Python asks the Windows registry, which may call a script plain text. Browsers then refuse it.
mimetypes.add_type("text/javascript", ".js")


def studio(
    folder: str | Path,
    *,
    port: int = PORT,
    browser: bool = True,
    labels: str | None = None,
    rules: str | Path | None = None,
    model: str | Path | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    weights: str | Path | None = None,
    from_scratch: bool = False,
) -> None:
    """Serve the page for labelling, training on and reviewing the images of `folder`, until interrupted.

    `model` is inspected with until one is trained. `labels`, `config`, `weights` and `from_scratch` are those of
    `flawlens.train`, and `rules` those of `flawlens.inspect`.
    """
    settings = user_settings(None, config, {})
    check_request(None, settings)
    options = Options(
        labels=labels,
        rules=Path(rules).absolute() if rules else None,
        model=str(Path(model).absolute() if Path(model).is_dir() else model) if model else None,
        config=settings,
        weights=Path(weights).absolute() if weights else None,
        from_scratch=from_scratch,
    )

    def announce(url: str) -> None:
        say(f"The studio is at {url}. Stop it with Ctrl+C; everything is saved as you go.")
        if browser:
            webbrowser.open(url)

    with open_studio(Path(folder), options) as app:
        run(app, port=port, on_ready=announce)


@contextmanager
def open_studio(folder: Path, options: Options) -> Iterator[FastAPI]:
    with open_session(folder.resolve(), options) as session:
        app = create_app("flawlens studio", max_body=LARGEST_REQUEST)
        app.state.session = session
        for routes in (viewing_routes, labelling_routes, job_routes, review_routes):
            app.include_router(routes.router)
        app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
        yield app
