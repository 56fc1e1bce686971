"""Whatever a model calls its tensors, layers and file stays text."""

import pytest

import lstmc
from lstmc.host.tools import run_tool
from tests.support import Network, assert_c_matches_golden, cli

AWKWARD = [
    *(
        "",
        " ",
        "1st",
        "x.y",
        "x_y",
        "X/Y",
        "x_y_2",
        "_Bool",
        "__LINE__",
        "größe",
        "温度",
        "x" * 300,
    ),
    *("int", "class", "new", "linux", "errno", "NULL", "memcpy", "int32_t", "float32x4_t", "main"),
    *("context", "scratch", "m_run", "m_context", "m_layer", "m_w_w0", "lstmc_load", "unused"),
    *("a */ b", "/* c", "d\\", "e??/", "f\n#error g", 'h"', "{", "}}", "%s", "{{ 1 }}", "\x1b[31m"),
]


def awkward_model():
    """Each name is a layer's, and by turns an input's, an output's and a state's."""
    net, outputs = Network(), []
    for index, name in enumerate(AWKWARD):
        names = [f"{role}{index}" for role in ("in", "out", "kept")]
        names[index % 3] = name
        given, result, kept = names
        ports = {"left": net.input(given, 2), "right": net.input(kept, 2)}
        net.node("add", ports, [], name=name)
        net.nodes[-1]["outputs"], net.state[kept] = {"output": result}, {"from": given}
        outputs.append(result)
    return net.model(*outputs)


def test_awkward_names_compile_as_c_and_cpp_and_run(tmp_path):
    model = awkward_model()
    assert_c_matches_golden(model, name="m")
    model.compile(name="m", target="portable").build(tmp_path, cflags="-Wall -Wshadow -Werror")
    run_tool(["g++", "-fsyntax-only", "-include", "cerrno", "-x", "c++", tmp_path / "m.h"])
    assert (tmp_path / "m.c").read_bytes().isascii()


def test_awkward_names_pass_through_files_and_the_terminal(tmp_path):
    path = tmp_path / "a */ b\n${c}.json".replace("/", "")
    awkward_model().save(path)
    assert list(lstmc.load(path).outputs) == list(awkward_model().outputs)
    shown = cli("check", path).stdout
    assert "\\x1b[31m" in shown
    assert "\x1b" not in shown
    assert cli("generate", path, "-o", tmp_path / "out").exit_code == 0
    assert "# Model: a _ b___c_.json\n" in (tmp_path / "out/CMakeLists.txt").read_text()


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("My Model-v2.1", "my_model_v2_1"),
        ("2024", "model_2024"),
        ("温度", "model"),
        ("string", "model_string"),
        ("lstmc_base", "model_lstmc_base"),
    ],
)
def test_the_default_name_comes_from_the_file(tmp_path, stem, name):
    net = Network()
    net.model(net.dense(net.input("x", 1, 1), 1, 1)).save(tmp_path / f"{stem}.json")
    assert lstmc.load(tmp_path / f"{stem}.json").compile().name == name
