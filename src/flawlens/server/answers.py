"""What the server answers, as its OpenAPI page describes it."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Answer(BaseModel):
    """An image's entry in the record. The fields that results.json also has mean the same."""

    number: int = Field(description="Of the entry in the record.")
    time: str = Field(description="UTC, in ISO 8601.")
    image: str
    part: str | None
    verdict: Literal["accept", "reject", "review", "measured"]
    class_name: str = Field(alias="class")
    score: float
    reason: str | None
    rule: str | None = None
    unfamiliarity: float | None = Field(description="Distance from the training images. Above 1 means review.")
    drift: str | None = Field(description="A warning while recent images are unlike the training images.")
    shape: list[int] = Field(description="(z,) y, x.")
    spacing_mm: list[float] | None
    notes: list[str] = Field(description="What reading the file changed or left out.")
    totals: dict[str, Any]
    findings: list[dict[str, Any]] = Field(description="The rows of findings.csv.")
    bands: list[dict[str, Any]]
    mask: str | None = Field(description="Class numbers in Base64: a palette PNG, or a TIFF for a volume.")
    file_hash: str
    pixel_hash: str
    model_hash: str
    rules_hash: str | None
    runtime: str


class Problem(BaseModel):
    """The image was not judged."""

    detail: str = Field(description="The cause and the remedy.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    product_version: str
    model_hash: str
    task: str
    runtime: str
    classes: list[str]
    pending: int = Field(description="Uploads that are arriving, waiting or being inspected.")
    drift: str | None


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The request holds no file, or an option is wrong.",
        401: "The token is missing or wrong.",
        408: "The upload stalled.",
        413: "The file, or what it unpacks to, is above the limit.",
        415: "Files of this kind are not taken.",
        422: "The file cannot be read, or does not suit the model.",
        503: "The queue is full, or the record cannot be written. Send it again.",
    }.items()
}
_FILE = {"type": "string", "format": "binary"}
UPLOAD = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
        "application/octet-stream": {"schema": _FILE},
    },
}
