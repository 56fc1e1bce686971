"""Commands that run the compiled model."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lstmc.cli.options import (
    PATH,
    Request,
    takes_compiler,
    takes_json,
    takes_model,
    takes_runner,
    takes_timeout,
)

if TYPE_CHECKING:
    from lstmc.verify.compare import Comparison
    from lstmc.verify.verification import Verification

_LAYERS_SHOWN = 3


def _tolerance(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError(f"expected a number from 0 up, found {text}")
    return number


@click.command()
@takes_model
@click.option("--input", "given", metavar="IN.npz", type=PATH, required=True, help="The inputs.")
@click.option("--output", metavar="OUT.npz", type=PATH, required=True, help="Where to write.")
@click.option("--golden", is_flag=True, help="Run the NumPy golden model instead of the C.")
@takes_compiler
@takes_runner
@takes_timeout
def run(request: Request, given: Path, output: Path, golden: bool, **tools: Any) -> None:
    """Run the compiled code on your data.

    Arrays carry the model's tensor names; a single one may come as .npy. Arrays with one more
    leading axis are consecutive calls, with the state carried. WAV and CSV files, with a row for
    each time step, are cut into calls.

    \b
      lstmc run kws.onnx --input clip.npz --output scores.npz
      lstmc run amp.nam --stream 64 --input dry.wav --output wet.wav
    """
    if golden:
        request.code.evaluate(given, output)
    else:
        request.code.run(given, output, **tools)


@click.command()
@takes_model
@click.option("--input", "given", metavar="IN.npz", type=PATH, help="Your inputs, for seeded ones.")
@click.option("--expected", metavar="OUT.npz", type=PATH, help="Your framework's outputs for them.")
@click.option(
    "--atol",
    metavar="NUMBER",
    type=_tolerance,
    help="Absolute tolerance.  [default: 2e-5 of each output's scale]",
)
@click.option(
    "--rtol", metavar="NUMBER", type=_tolerance, help="Relative tolerance.  [default: 1e-4]"
)
@takes_compiler
@takes_runner
@takes_timeout
@takes_json
def verify(
    request: Request, given: Path | None, expected: Path | None, as_json: bool, **options: Any
) -> None:
    """Build, run under QEMU, and compare with the golden model.

    \b
      lstmc verify kws.onnx
      lstmc verify kws.onnx --input clip.npz --expected pytorch.npz
    """
    from lstmc.cli.printing import print_json

    if expected and not given:
        raise click.UsageError("--expected needs the --input that gave those outputs")
    chosen = {name: value for name, value in options.items() if value is not None}
    result = request.code.verify(given, expected, **chosen)
    if as_json:
        print_json({"passed": result.passed, "target": request.target, **asdict(result)})
    else:
        _print_verification(result, request)
    if not result.passed:
        click.get_current_context().exit(1)


def _print_verification(result: "Verification", request: Request) -> None:
    from lstmc.cli.printing import print_line

    _print_comparisons("Output", result.comparisons)
    print_line("Each layer was compared from its own operands, a step at a time. The worst:")
    ranked = sorted(result.layers, key=lambda comparison: comparison.severity, reverse=True)
    worst = [replace(c, output=request.short_name(c.output)) for c in ranked[:_LAYERS_SHOWN]]
    _print_comparisons("Layer", worst)
    _print_approximation(result, request)
    for note in result.notes:
        print_line(note)
    if result.departure:
        print_line(result.departure.explanation)
    verdict = "Verified" if result.passed else "FAILED"
    if result.inconclusive:
        print_line(result.inconclusive)
        verdict = "NOT VERIFIED"
    if result.end_to_end:
        tolerance = f"tolerance {result.atol:.2g} + {result.rtol:g} x |expected|"
    else:
        tolerance = "layer by layer, with the layers' tolerances above"
    print_line(f"{verdict}: {request.file} on {request.target}, {result.calls} calls, {tolerance}.")


def _print_comparisons(subject: str, comparisons: Iterable["Comparison"]) -> None:
    from lstmc.cli.printing import print_table

    print_table(
        (subject, "Against", "Worst error", "Tolerance", "Where", "Result"),
        (
            (
                c.output,
                c.against,
                f"{c.error:.1e}",
                f"{c.allowed:.1e}",
                f"{list(c.index)} in call {c.call} of {c.trial}",
                "ok" if c.passed else f"FAILED: {c.got:.7g} for {c.expected:.7g}",
            )
            for c in comparisons
        ),
        numeric=("Worst error", "Tolerance"),
    )


def _print_approximation(result: "Verification", request: Request) -> None:
    from lstmc.cli.printing import print_line, print_table

    if result.bounds:
        print_line("The golden model used the same fits as the code. Against the true functions:")
        print_table(
            ("Function", "Worst error", "Bound", "At", "Result"),
            (
                (
                    b.function,
                    f"{b.error:.1e}",
                    f"{b.allowed:.1e}",
                    f"{b.at:.3g}",
                    "ok" if b.passed else "FAILED",
                )
                for b in result.bounds
            ),
            numeric=("Worst error", "Bound", "At"),
        )
    if result.losses:
        print_line("The code's loss against the exact model:")
        print_table(
            ("Output", "Over", "Worst error", "Largest value", "Signal to noise", "Agreement"),
            (
                (
                    x.output,
                    x.over,
                    f"{x.error:.1e}",
                    f"{x.peak:.3g}",
                    f"{x.snr_db:.1f} dB",
                    "" if x.agreement is None else f"{x.agreement:.1%}",
                )
                for x in result.losses
            ),
            numeric=("Worst error", "Largest value", "Signal to noise", "Agreement"),
        )
        if result.layer_losses:
            worst = result.layer_losses[0]
            print_line(
                f"The layer that loses most is {request.short_name(worst.layer)!r}: "
                f"alone it leaves {worst.snr_db:.1f} dB. --keep-float spares a layer."
            )
        if any(c.against == "expected" for c in result.comparisons):
            print_line("The expected outputs were compared with the exact model.")


COMMANDS = (run, verify)
