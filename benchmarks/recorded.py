"""Peers that are not built here, as measured once by the same method on the same five sizes.

Each has modelled cycles per step by workload, on Neoverse N1 and then on Cortex-A55.
"""

_NAMES = ("amp", "imu", "kws", "vad", "odd")


def _row(n1: tuple[int, ...], a55: tuple[int, ...]) -> dict[str, dict[str, float]]:
    cores = {"cortex-a76": n1, "cortex-a55": a55}
    return {core: dict(zip(_NAMES, cycles, strict=True)) for core, cycles in cores.items()}


RECORDED = {
    "RTNeural 1fb1f07": _row((464, 1608, 6051, 27032, 4808), (1193, 7256, 28973, 133763, 20618)),
    "ncnn a4d2ea1": _row((922, 2336, 8171, 36768, 5993), (3166, 9390, 33200, 142898, 24346)),
    "ONNX Runtime 1.32": _row(
        (1286, 2553, 7633, 47279, 14270), (6130, 11589, 30653, 199674, 69658)
    ),
    "onnx2c ea045cc": _row((3088, 6934, 17347, 56675, 12539), (11308, 25311, 67710, 206327, 43422)),
    "LiteRT 2.4.1": _row((4500, 4190, 11570, 44833, 8719), (18341, 18139, 48215, 177150, 36320)),
    "Arm Compute Library 24.11": _row(
        (27373, 29492, 38440, 77580, 34583), (120743, 127607, 146952, 244379, 142463)
    ),
}
ANY_PRECISION = _row((348, 1337, 4741, 16000, 3560), (1015, 7153, 22522, 75249, 20618))
# RTNeural 1fb1f07 on the GRU workloads, on Neoverse N1.
GRU_PEER = {"amp": 527, "imu": 1387, "kws": 4881, "denoise": 11674, "odd": 3602}
