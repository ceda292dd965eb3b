"""`cachegemm multiply`: right results from files, and nothing lost on bad input."""

import os
import shutil
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.data import small
from support.system import WINDOWS

from cachegemm.cli import _npy, main


def save(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)


@pytest.fixture(params=["whole", "in pieces"])
def _pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(_npy, "PIECE_WORK", 10)
        monkeypatch.setattr(_npy, "PIECE_SIDE", 4)


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((37, 5), (5, 9)),
        ((3, 5), (5, 41)),
        ((5,), (5, 41)),
        ((37, 5), (5,)),
        ((5,), (5,)),
        ((7, 1, 3, 5), (9, 5, 2)),
        ((0, 5), (5, 3)),
        ((3, 0), (0, 3)),
    ],
)
def test_shapes(cli, left, right):
    a, b = small(left), small(right, seed=1)
    save(a=a, b=b)
    report = cli("multiply a.npy b.npy -o c.npy --json").json()
    np.testing.assert_array_equal(np.load("c.npy"), a @ b, strict=True)
    assert (report["shape"], report["dtype"]) == (list((a @ b).shape), "float32")
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "c.npy"]


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize(("m", "n"), [(37, 9), (3, 41)])
@pytest.mark.parametrize("by_rows", [True, False])
def test_alpha_bias_and_activation(cli, m, n, by_rows):
    a, b = small((5, m)), small((n, 5), seed=1)
    alpha, bias = small((m, 1) if by_rows else n, seed=2), small(n, seed=3)
    save(a=a, b=b, alpha=alpha, bias=bias)
    options = "--trans-a --trans-b --alpha alpha.npy --bias bias.npy --activation ReLU"
    assert cli(f"multiply {options} a.npy b.npy -o c.npy --mode reproducible").status == 0
    np.testing.assert_array_equal(np.load("c.npy"), np.maximum(alpha * (a.T @ b.T) + bias, 0))


@pytest.mark.usefixtures("_pieces")
def test_adjoints_and_a_negative_complex_alpha(cli):
    a, b = small((5, 37), "complex64"), small((9, 5), "complex64", seed=1)
    save(a=a, b=b)
    assert cli("multiply a.npy b.npy -o c.npy --adjoint-a --adjoint-b --alpha -2j").status == 0
    np.testing.assert_array_equal(np.load("c.npy"), -2j * (a.conj().T @ b.conj().T))


@pytest.mark.parametrize(
    ("stored", "options", "result"),
    [
        (">f8", "", "float64"),
        ("int8", "", "int32"),
        ("int8", "--dtype FLOAT32", "float32"),
        ("float16", "--threads 1", "float16"),
        ("bool", "", "bool"),
    ],
)
def test_types_in_fortran_order(cli, stored, options, result):
    a = np.asfortranarray(small((9, 9), stored))
    save(a=a)
    assert cli(f"multiply a.npy a.npy -o c.npy {options}").status == 0
    np.testing.assert_array_equal(
        np.load("c.npy"), a.astype(result) @ a.astype(result), strict=True
    )


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_an_archive_of_one_array(cli, write):
    a = small((9, 9))
    write("a.npz", weights=a)
    assert cli("multiply a.npz a.npz --bias a.npz -o c.npy").status == 0
    np.testing.assert_array_equal(np.load("c.npy"), a @ a + a, strict=True)


def test_on_each_backend(cli, where):
    a = small((40, 40))
    save(a=a)
    flags = [word for name, value in where.items() for word in (f"--{name}", value)]
    assert cli("multiply a.npy a.npy -o c.npy", *flags).status == 0
    np.testing.assert_array_equal(np.load("c.npy"), a @ a)


def test_the_output_may_replace_an_input_and_keeps_its_name_and_mode(cli):
    a, name = small((9, 9)), "[red]a b.out"
    save(a=a)
    Path("a.npy").rename(name).chmod(0o600)
    mode = 0o666 if WINDOWS else 0o600
    run = cli("multiply", name, name, "-o", name)
    assert name in run.out
    assert "multiplying" in run.err
    np.testing.assert_array_equal(np.load(name), a @ a)
    assert (os.listdir(), Path(name).stat().st_mode & 0o777) == ([name], mode)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("missing.npy a.npy", ["missing.npy", "No such file"]),
        ("cut.npy a.npy", ["cut.npy", "truncated"]),
        ("a.npy empty.npy", ["empty.npy", "is empty"]),
        ("text.npy a.npy", ["text.npy", "CSV", "loadtxt"]),
        ("twice.npy a.npy", ["twice.npy", "several arrays"]),
        ("a.npy a.npy --bias twice.npy", ["twice.npy", "several arrays"]),
        ("two.npz a.npy", ["two.npz", "2 arrays", "'x', 'y'"]),
        ("none.npz a.npy", ["none.npz", "0 arrays"]),
        ("cut.npz a.npy", ["cut.npz", "truncated"]),
        ("other.zip a.npy", ["other.zip", "no .npz"]),
        (f"{'NUL' if WINDOWS else 'pipe'} a.npy", ["is a pipe or a device", "save it to a file"]),
        ("records.npy a.npy", ["records.npy", "x, y", "structured_to_unstructured"]),
        ("brain.npy a.npy", ["brain.npy", "view(ml_dtypes.bfloat16)"]),
        ("a.npy a.npy --dtype bfloat16", ["cannot name", "bfloat16"]),
        ("objects.npy a.npy", ["objects.npy", "objects"]),
        ("strings.npy a.npy", ["<U1"]),
        (". a.npy", ["directory"]),
        ("a.npy wide.npy", ["(4, 4)", "(3, 5)"]),
        ("a.npy a.npy --dtype int8", ["int8", "float32"]),
        ("a.npy a.npy --dtype wood", ["wood"]),
        ("a.npy a.npy --bias wide.npy", ["bias", "(3, 5)"]),
        ("a.npy a.npy --alpha two", ["--alpha", "two"]),
        ("a.npy a.npy --threads 0", ["threads"]),
        ("a.npy a.npy --mode quick", ["--mode", "quick"]),
        ("a.npy a.npy --backend cpu --device 0", ["device", "cpu"]),
        ("a.npy a.npy --device no-such-card", ["OpenCL"]),
        ("a.npy a.npy -o nowhere/c.npy", [str(Path("nowhere/c.npy")), "No such file"]),
        ("a.npy a.npy -o .", ["Is a directory"]),
        ("a.npy a.npy -o new/", ["new/", "directory"]),
        (f"a.npy a.npy -o {'NUL' if WINDOWS else 'pipe'}", ["Not a regular file"]),
    ],
)
def test_bad_input_gets_one_line_and_the_old_output_stays(cli, line, words):
    save(a=small((4, 4)), wide=small((3, 5)), strings=[["x"] * 4], objects=np.array([None]))
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    Path("twice.npy").write_bytes(Path("a.npy").read_bytes() * 2)
    save(records=np.ones(4, [("x", "f4"), ("y", "f4")]), brain=np.ones(4, ml_dtypes.bfloat16))
    np.savez("two.npz", x=small((4, 4)), y=small((4, 4)))
    np.savez("none.npz")
    Path("cut.npz").write_bytes(Path("two.npz").read_bytes()[:200])
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("a.csv", "1,2")
    if not WINDOWS:
        os.mkfifo("pipe")
    Path("empty.npy").touch()
    Path("text.npy").write_text("1,2,3,4\n5,6,7,8\n")
    Path("c.npy").write_text("old")
    before = sorted(os.listdir())
    cli(f"multiply -o c.npy {line}").assert_refused(*words)
    assert (Path("c.npy").read_text(), sorted(os.listdir())) == ("old", before)


def test_a_result_too_large_for_the_disk_is_refused(cli, monkeypatch):
    save(a=small((4, 4)))
    usage = shutil.disk_usage(".")._replace(free=63)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    cli("multiply a.npy a.npy -o c.npy").assert_refused("c.npy", "needs 64 bytes")
    assert os.listdir() == ["a.npy"]


def test_an_interrupt_leaves_the_old_output(cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    save(a=small((4, 4)))
    Path("c.npy").write_text("old")
    monkeypatch.setattr(_npy, "_multiply_piece", interrupt)
    assert cli("multiply a.npy a.npy -o c.npy").status == 130
    assert (Path("c.npy").read_text(), sorted(os.listdir())) == ("old", ["a.npy", "c.npy"])


def test_uint64_with_a_signed_type_is_summed_in_floats(tmp_path):
    a, b, c = (str(tmp_path / f"{x}.npy") for x in "abc")
    np.save(a, np.full((2, 3), 2**63, "uint64"))
    np.save(b, np.full((3, 2), -2, "int64"))
    assert main(["multiply", a, b, "-o", c]) == 0
    assert (np.load(c) == -6 * 2.0**63).all()
