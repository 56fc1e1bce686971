"""The public functions and classes. Everything else in the package is free to change."""

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from numpy.typing import ArrayLike

from lstmc.data.arrays import Data, Recording
from lstmc.data.exchange import StrPath, read_calls, write_results
from lstmc.data.indices import bad_indices
from lstmc.emit import Activations, Program, Settings, c_text, render_sources, write_folder
from lstmc.files import noting_side_files, refuse_to_replace, write_files
from lstmc.golden import Calls, golden_calls
from lstmc.graph import Array, Graph, ModelError, TensorType, blame, suggest
from lstmc.graph.names import full_name, shared_prefix
from lstmc.host.executable import Executable, built_executable, built_library
from lstmc.host.toolchain import Toolchain
from lstmc.measure.benchmark import Benchmark, benchmark, typical_inputs
from lstmc.measure.cycles import Progress
from lstmc.measure.page import measured_page
from lstmc.measure.report import Report, report
from lstmc.passes import (
    PrecisionOption,
    Reduction,
    as_stream,
    in_place_pairs,
    keep_state,
    pack,
    prepare,
)
from lstmc.passes.precision.interface import channel_scales, interface_scales
from lstmc.readers import Pins, read_model
from lstmc.readers.graph_format import document as json_graph
from lstmc.readers.pytorch import state_dict
from lstmc.targets import DEFAULT_TARGET, TARGETS
from lstmc.verify.compare import DEFAULT_ATOL, DEFAULT_RTOL, Tolerance
from lstmc.verify.references import References
from lstmc.verify.self_test import self_test_vectors
from lstmc.verify.verification import Verification, verify
from lstmc.verify.window import cut_window

# The steps of an open time axis under --stream: enough for the history of most convolutions.
_DEFAULT_WINDOW = 128


def load(
    path: StrPath,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, float] | None = None,
    state: Mapping[str, str] | None = None,
    stream: int | None = None,
    signature: str | None = None,
) -> "Model":
    """Read and validate a model file.

    The options are --shape, --const, --state, --stream and --signature.
    """
    file, fixed = Path(path), {name: tuple(shape) for name, shape in (shapes or {}).items()}
    window = stream * math.ceil(_DEFAULT_WINDOW / stream) if stream else stream
    pins = Pins(fixed, constants or {}, window, signature)
    with blame(file), noting_side_files() as side_files:
        graph = keep_state(read_model(file, pins), state or {})
    options = [
        *(f"--shape {name}={','.join(map(str, shape))}" for name, shape in pins.shapes.items()),
        *(f"--const {name}={value}" for name, value in pins.constants.items()),
        *(f"--state {name}={source}" for name, source in (state or {}).items()),
    ]
    if signature is not None:
        options.append(f"--signature {signature}")
    model = Model(graph, file, options, sorted(side_files))
    return model if stream is None else model.stream(stream)


def from_arrays(graph: Mapping[str, Any], weights: Mapping[str, ArrayLike]) -> "Model":
    """Build a model from the graph format's structure, as Python values, and its weights."""
    return Model(json_graph.from_description(graph, weights, Pins()))


def from_state_dict(
    weights: Mapping[str, ArrayLike],
    layers: Sequence[str],
    *,
    input_shape: Sequence[int],
    batch_first: bool = False,
    state: state_dict.StateSource = "zero",
    nonlinearity: state_dict.Nonlinearity = "tanh",
) -> "Model":
    """Build a PyTorch network from its weights and the order of its layers.

    A layer is the name of an nn.LSTM, nn.GRU, nn.RNN or nn.Linear in `weights` ("" for a bare
    module), an activation such as "relu" or "softmax", "last_step" for y[:, -1], or "final_state"
    for the top layer's h_n with its directions joined. `state` is "zero" in every call, kept in
    the "context", or passed as the "arguments" NAME.h_0 and returned as NAME.h_n; an LSTM has
    NAME.c_0 and NAME.c_n too. `nonlinearity` is that of each nn.RNN, which its weights do not show.
    """
    shape = tuple(input_shape)
    return Model(state_dict.build(weights, layers, shape, batch_first, state, nonlinearity))


def _files_of(data: Data | StrPath | None) -> list[Path]:
    return [Path(data)] if isinstance(data, str | PathLike) else []


class Model:
    """A valid network with every shape fixed. `load` and `from_arrays` make one.

    Data is a mapping of arrays by tensor name, a single array, or the path of an .npz, .npy, .wav
    or .csv file.
    Arrays with one more leading axis are consecutive calls, with the state carried.
    """

    def __init__(
        self,
        graph: Graph,
        file: Path | None = None,
        options: Sequence[str] = (),
        side_files: Sequence[Path] = (),
        window: Graph | None = None,
    ) -> None:
        self._graph, self._file, self._options = graph, file, tuple(options)
        self._side_files, self._window = tuple(side_files), window

    @property
    def files(self) -> tuple[Path, ...]:
        """The file that the model was read from, then the side files that hold its weights."""
        return () if self._file is None else (self._file, *self._side_files)

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The `shape` and `dtype` of each input, in the order of the C interface."""
        return self._graph.arguments

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self._graph.results

    @property
    def signature_names(self) -> dict[str, str]:
        """What a TFLite signature calls the inputs, outputs and state, by their own names."""
        graph = self._graph
        tensors = (*graph.inputs, *graph.outputs)
        return {
            name: graph.signature_names[name] for name in tensors if name in graph.signature_names
        }

    @property
    def notes(self) -> tuple[str, ...]:
        """What `lstmc check` says beyond its tables, such as why there is state."""
        return self._graph.notes

    def stream(self, steps: int) -> "Model":
        """The model that takes `steps` time steps a call, and keeps what it needs of the past."""
        if steps < 1:
            raise ValueError(f"a call takes at least one step, found {steps}")
        with blame(self._file):
            graph = as_stream(self._graph, steps)
        options = (*self._options, f"--stream {steps}")
        return Model(graph, self._file, options, self._side_files, self._graph)

    def evaluate(self, inputs: Data | StrPath) -> dict[str, Array]:
        """Run the golden model, from a reset."""
        given = self._given(inputs)
        return given.joined(golden_calls(self._graph, given.calls), self.outputs)

    def save(self, path: StrPath) -> None:
        """Write the graph format: NAME.json, and NAME.weights.npz beside it."""
        refuse_to_replace(self.files, Path(path), json_graph.weights_path(Path(path)))
        json_graph.write(self._graph, Path(path))

    def compile(
        self,
        *,
        target: str = DEFAULT_TARGET,
        bare_metal: bool = False,
        name: str | None = None,
        activations: Activations = "accurate",
        precision: PrecisionOption = "f32",
        calibrate: Data | StrPath | None = None,
        keep_float: Collection[str] = (),
        optimize: bool = True,
    ) -> "Code":
        """Plan the C for a target. This needs no compiler."""
        for option, value, choices in (
            ("target", target, tuple(TARGETS)),
            ("activations", activations, get_args(Activations)),
            ("precision", precision, get_args(PrecisionOption)),
        ):
            if value not in choices:
                raise ValueError(f"unknown {option} {value!r}. {suggest(value, choices)}")
        suitable = ("f32", "f16", "bf16", "int8") if calibrate is None else ("int8", "int16")
        if precision not in suitable:
            raise ValueError("int16 needs data to calibrate on, and only int8 and int16 take it")
        if name is None:
            name = c_text.model_name(self._file.stem if self._file else "")
        c_text.check_model_name(name)
        core = TARGETS[target].on_bare_metal() if bare_metal else TARGETS[target]
        samples = None if calibrate is None else self._samples(calibrate)
        prefix = shared_prefix([node.name for node in self._graph.nodes])
        layers = [node.name for graph in self._graph.nested() for node in graph.nodes]
        kept = tuple(full_name(layer, prefix, layers) for layer in keep_float)
        reduction = Reduction(core, precision, kept)
        settings = Settings(name, core, activations, optimize, layer_prefix=prefix)
        return Code(self, settings, reduction, samples, _files_of(calibrate))

    def _samples(self, data: Data | StrPath) -> list[Calls]:
        """Streams of calls. A stream's data may come as windows, which each start from a reset."""
        try:
            return [read_calls(data, self._graph).calls]
        except ModelError:
            if self._window is None:
                raise
        windows = read_calls(data, self._window).calls
        return [cut_window(self._graph, window) for window in windows]

    def _given(self, inputs: Data | StrPath) -> Recording:
        """An index outside its table has a meaning, but seldom the one that was meant."""
        given = read_calls(inputs, self._graph)
        for fault in bad_indices(self._graph, given.calls):
            warnings.warn(str(fault), stacklevel=3)
        return given


class Code:
    """A model's C for one target. `Model.compile` makes it.

    `cc`, `cflags` and `runner` bring your own compiler, extra flags, and a command to put before
    the program's path, each as you would type it in a shell. A run that takes more than `timeout`
    seconds counts as hung.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        reduction: Reduction,
        samples: list[Calls] | None,
        calibration_files: Sequence[Path] = (),
    ) -> None:
        self._files_read = (*model.files, *calibration_files)
        self._model, exact = model, model._graph
        with blame(model._file):
            simple, reduction = prepare(exact, reduction, samples, optimize=settings.optimize)
            self._reduction = reduction
            self._network = reduced = reduction.apply(simple)
            scales = interface_scales(exact, of_floats=False)
            scales |= interface_scales(reduced, of_floats=True) if samples else {}
            forms = pack(reduced, optimize=settings.optimize)
            self._whole_window = forms[0]
            pairs = in_place_pairs(exact, simple)
            channels = channel_scales(reduced) if samples else {}
            settings = replace(settings, scales=scales, channel_scales=channels)
            programs = [Program(form, settings, pairs) for form in forms]
            self._program = min(programs, key=lambda program: program.context_bytes)
        self._references = References(
            exact,
            simple,
            reduced,
            model._window,
            None if reduction.precision == "f32" else partial(reduction.each_alone, simple),
            [call for calls in samples for call in calls] if samples else None,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The model's notes, then those on what has stayed in float."""
        return self._program.graph.notes

    def evaluate(self, inputs: Data | StrPath, output: StrPath | None = None) -> dict[str, Array]:
        """Run the golden model at this precision, from a reset. `output` is a file to write."""
        given = self._given(inputs, output)
        return self._results(given, golden_calls(self._references.golden, given.calls), output)

    def _given(self, inputs: Data | StrPath, output: StrPath | None) -> Recording:
        self._spare_sources(inputs, output)
        return self._model._given(inputs)

    def _spare_sources(self, inputs: Data | StrPath | None, output: StrPath | None) -> None:
        if output is not None:
            refuse_to_replace([*_files_of(inputs), *self._files_read], Path(output))

    def _results(self, given: Recording, calls: Calls, output: StrPath | None) -> dict[str, Array]:
        results = given.joined(calls, self._model.outputs)
        if output is not None:
            write_results(Path(output), results, given, self._model._graph)
        return results

    @property
    def name(self) -> str:
        """The prefix of every file and symbol."""
        return self._program.name

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        return self._render(self_test=False)

    def _render(self, *, self_test: bool) -> dict[str, bytes]:
        vectors = None
        if self_test:
            with blame(self._model._file):
                vectors = self_test_vectors(self._references, self._program.settings)
        return render_sources(self._program, self._origin(self_test=self_test), vectors)

    def _origin(self, *, self_test: bool) -> list[str]:
        model, settings = self._model, self._program.settings
        options = [f"--target {settings.target.name} --name {settings.name}"]
        if settings.target != TARGETS[settings.target.name]:
            options.append("--bare-metal")
        options += [f"--activations {settings.activations}", *self._reduction.options]
        if not settings.optimize:
            options.append("--no-optimize")
        if self_test:
            options.append("--self-test")
        options += model._options
        return [
            f"Model: {model._file.name if model._file else 'built from arrays'}",
            f"SHA-256 of its graph and weights: {json_graph.digest(model._graph)}",
            f"Options: {' '.join(options)}",
        ]

    def generate(self, folder: StrPath, *, self_test: bool = False) -> list[Path]:
        """Write the C sources, all or none, and return their paths.

        `self_test` adds NAME_self_test, with a few calls of the golden model to compare with.
        """
        return write_folder(Path(folder), self._render(self_test=self_test))

    def build(
        self, folder: StrPath, *, self_test: bool = False, cc: str | None = None, cflags: str = ""
    ) -> list[Path]:
        """Write the sources and libNAME.a, all or none, and return their paths."""
        toolchain = Toolchain(self._program.settings.target, cc, cflags)
        sources = self._render(self_test=self_test)
        with built_library(self.name, sources, toolchain) as library:
            return write_folder(Path(folder), sources | {library.name: library.read_bytes()})

    def run(
        self,
        inputs: Data | StrPath,
        output: StrPath | None = None,
        *,
        cc: str | None = None,
        cflags: str = "",
        runner: str | None = None,
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Build the library and run it, from a reset. `output` is a file to write."""
        given = self._given(inputs, output)
        with self._executable(cc, cflags, runner, timeout) as executable:
            [results] = executable.run([given.calls])
        return self._results(given, results, output)

    def verify(
        self,
        inputs: Data | StrPath | None = None,
        expected: Data | StrPath | None = None,
        *,
        atol: float = DEFAULT_ATOL,
        rtol: float = DEFAULT_RTOL,
        cc: str | None = None,
        cflags: str = "",
        runner: str | None = None,
        timeout: float | None = None,
    ) -> Verification:
        """Build the library, run it, and compare it with the golden model and with `expected`."""
        if inputs is None and expected is not None:
            raise ValueError("expected outputs need the inputs that gave them")
        model, calls, wanted = self._model, None, None
        if inputs is not None:
            calls = model._given(inputs).calls
        if expected is not None:
            wanted = read_calls(expected, model._graph, "output").calls
        with self._executable(cc, cflags, runner, timeout) as executable:
            return verify(self._references, executable, Tolerance(atol, rtol), calls, wanted)

    def report(
        self,
        *,
        flash: int | None = None,
        ram: int | None = None,
        html: StrPath | None = None,
        inputs: Data | StrPath | None = None,
        cc: str | None = None,
        cflags: str = "",
    ) -> Report:
        """Each layer's cost and the memory needed, held to `flash` and `ram` bytes if given.

        Only the code's size and the stack's depth need a compiler. `html` is a page to write,
        which also shows the error over `inputs`, or over seeded ones.
        """
        toolchain = Toolchain(self._program.settings.target, cc, cflags)
        self._spare_sources(inputs, html)
        result = report(self._program, self._sources, toolchain, flash, ram)
        if html is not None:
            calls = None if inputs is None else self._model._given(inputs).calls
            built = self._program, self._sources, toolchain
            origin = self._origin(self_test=False)
            page = measured_page(self._network, *built, self._references, result, origin, calls)
            write_files(Path(html).parent, {Path(html).name: page})
        return result

    def bench(
        self,
        inputs: Data | StrPath | None = None,
        *,
        clock: float | None = None,
        progress: Progress | None = None,
        cc: str | None = None,
        cflags: str = "",
        runner: str | None = None,
    ) -> Benchmark:
        """Count the instructions of a call, model its cycles and, on a real core, time it.

        `clock` is in hertz. `progress` is told the share of the work that is done.
        """
        if clock is not None and not clock > 0:
            raise ValueError(f"the clock must be positive, found {clock}")
        if inputs is None:
            call = typical_inputs(self._model.inputs)
        else:
            call = read_calls(inputs, self._model._graph).calls[0]
        with self._executable(cc, cflags, runner) as executable:
            return benchmark(executable, call, clock, progress or (lambda _: None))

    def _executable(
        self, cc: str | None, cflags: str, runner: str | None, timeout: float | None = None
    ) -> AbstractContextManager[Executable]:
        toolchain = Toolchain(self._program.settings.target, cc, cflags, runner, timeout=timeout)
        return built_executable(self._program, self._sources, toolchain)
