"""Starting, watching and cancelling training and inspection."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse

from flawlens.errors import UsageError
from flawlens.evaluation.wording import headline
from flawlens.server.studio.session import Session, Studio

TASKS = {"masks": "segment", "boxes": "detect", "classes": "classify"}

router = APIRouter()


@router.get("/api/jobs")
def jobs(studio: Studio) -> dict[str, Any]:
    return {"train": studio.jobs.status("train"), "inspect": studio.jobs.status("inspect"), "model": _model(studio)}


def _model(studio: Session) -> dict[str, Any] | None:
    if (model := studio.model()) is None:
        return None
    name, card = model
    summary, path = card.validation.get("summary"), studio.images.root / name
    return {
        "name": name,
        "path": str(path) if path.exists() else name,
        "trained_here": studio.jobs.latest("train") is not None,
        "scores": headline(summary) if summary else {},
        "basis": card.validation.get("basis"),
    }


@router.post("/api/train")
def train(
    studio: Studio, minutes: Annotated[float, Body(gt=0, le=1440)], good_only: Annotated[bool, Body()] = False
) -> None:
    options = studio.options
    studio.jobs.start(
        "train",
        data=".",
        task="anomaly" if good_only else TASKS[studio.folder.kind],
        minutes=None if "steps" in options.config else minutes,
        labels=options.labels,
        spacing=studio.folder.labels.project.spacing_mm,
        config=options.config,
        weights=options.weights,
        from_scratch=options.from_scratch,
    )


@router.post("/api/inspect")
def inspect(studio: Studio, threshold: Annotated[float | None, Body(embed=True, gt=0, lt=1)] = None) -> None:
    if (model := studio.model()) is None:
        raise UsageError("There is no model yet. Train one first.")
    studio.jobs.start(
        "inspect",
        model=model[0],
        inputs=studio.images.names,
        threshold=threshold,
        rules=studio.options.rules,
        spacing=studio.folder.labels.project.spacing_mm,
        probabilities=model[1].task in ("segment", "anomaly"),
    )


@router.post("/api/cancel")
def cancel(studio: Studio) -> None:
    studio.jobs.cancel()


@router.get("/training.html")
def training_report(studio: Studio) -> FileResponse:
    if (model := studio.jobs.latest("train")) is None:
        raise UsageError("There is no model yet. Train one first.")
    return FileResponse(model / "training.html")
