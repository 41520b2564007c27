from pathlib import Path
from typing import Annotated

import typer

from flawlens.cli.inspect import ModelArgument, ReportOption, ResultsOption, ThresholdOption
from flawlens.cli.labelling import LabelsOption, ListOption
from flawlens.cli.reading import MagnificationOption, SpacingOption
from flawlens.cli.verdicts import RulesOption, conclude


def command(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled images that training never saw.")],
    output: ResultsOption,
    listing: ListOption = None,
    labels: LabelsOption = None,
    tolerance: Annotated[
        int, typer.Option(metavar="PIXELS", help="How far an outline may be off, for F1 and for flaws found.")
    ] = 2,
    spacing: SpacingOption = None,
    threshold: ThresholdOption = None,
    rules: RulesOption = None,
    magnification: MagnificationOption = None,
    report: ReportOption = True,
) -> None:
    """Score a model against labelled images."""
    from flawlens.api.evaluate import evaluate
    from flawlens.evaluation.qualification import statements
    from flawlens.evaluation.wording import describe

    results = evaluate(
        model,
        data,
        output,
        listing=listing,
        labels=labels,
        tolerance=tolerance,
        spacing=spacing,
        threshold=threshold,
        rules=rules,
        magnification=magnification,
        report=report,
    )
    summary = results.summary
    shown = [f"{subject}: {text}" for subject, text in statements(summary).items()]
    if summary["pod"]:
        shown += [f"Hit rule: {summary['hit_rule']}", summary["pod"]["independence"]]
    shown += summary["warnings"]
    conclude(results, "\n".join([f"Scored on {summary['basis']}", describe(summary), "", *shown]), with_rejects=False)
