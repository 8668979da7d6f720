"""Importing stays light, and compiled code is kept."""

import shutil
import signal
import subprocess
import sys
import threading
import types
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from slabfit.jit import cache, compiler, stopwatch
from slabfit.jit.kernels import special

FIT = "import slabfit as sf; sf.fit('y ~ .', {'y': [1, 3, 2, 5, 4], 'x': [1, 2, 3, 4, 6]}, seed=1)"


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_import_loads_no_numba():
    assert run("import sys, slabfit; print('numba' in sys.modules)").stdout == "False\n"


def test_a_later_run_compiles_nothing_and_prints_nothing():
    run(FIT)
    assert run(FIT).stderr == ""


def test_compiling_is_announced_once(capsys, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: None)
    with stopwatch.Stopwatch(announce=True):
        assert compiler.kernel(lambda x: x + 1)(1) == compiler.kernel(lambda x: 2 * x)(1) == 2
    assert capsys.readouterr().err.count("compiling") == 1


@pytest.mark.parametrize("writable", [True, False])
def test_an_unwritable_package_folder_is_passed_over(writable, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(cache, "_HERE", tmp_path / "file")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("cache" if writable else "file")))
    folder = cache.cache_folder.__wrapped__()
    assert folder.is_relative_to(tmp_path / "cache") if writable else folder is None


def test_compiled_code_is_not_reused_once_a_constant_of_its_callee_has_changed(monkeypatch):
    def fingerprint():
        for kernel in (special.choose, special.draw_coefficient, special.erfcx_pair, special._erfcx_series):
            monkeypatch.delitem(vars(kernel), "fingerprint", raising=False)
        return special.draw_coefficient.fingerprint, special.choose.fingerprint

    before = special.draw_coefficient.fingerprint, special.choose.fingerprint
    monkeypatch.setattr(special, "_KNEE", 4.0)
    assert [old == new for old, new in zip(before, fingerprint(), strict=True)] == [False, True]


def test_code_that_was_imported_before_its_file_changed_is_not_kept_as_the_new_code(tmp_path):
    source = "from slabfit.jit.compiler import kernel\n@kernel\ndef times(x):\n    return x * 2.0\n"
    (path := tmp_path / "edited.py").write_text(source)
    start = f"import sys; sys.dont_write_bytecode = True; sys.path.append({str(tmp_path)!r}); import edited; "
    run(start + f"open({str(path)!r}, 'w').write({source.replace('2.0', '30.0')!r}); edited.times(1.0)")
    assert run(start + "print(edited.times(1.0))").stdout == "30.0\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    return tmp_path


def double(x):
    return 2 * x


def triple(x):
    return 3 * x


def compiles(function):
    """Whether a new process would have to."""
    made = compiler.kernel(function)
    assert made(2) == function(2)
    return bool(made._outer.stats.cache_misses)


@pytest.mark.parametrize("damage", [lambda code: code[: len(code) // 2], lambda code: code[:-99] + bytes(99), bytes])
def test_damaged_code_is_compiled_again(folder, damage):
    assert compiles(double)
    (path,) = folder.iterdir()
    assert not compiles(double)
    path.write_bytes(b"" if damage is bytes else damage(path.read_bytes()))
    assert compiles(double)
    assert not compiles(double)


def test_one_functions_code_cannot_stand_in_for_anothers(folder):
    assert compiles(double) and compiles(triple)
    shutil.copy(*folder.iterdir())
    assert compiles(double) != compiles(triple)


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.rmdir()
    assert compiles(double) and compiles(double)


def test_another_processor_has_another_folder(monkeypatch):
    ours = cache.cache_folder.__wrapped__()
    codegen = type(cache.cpu_target.target_context.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda self: ("x86_64", "another", ""))
    assert cache.cache_folder.__wrapped__() != ours


def test_only_a_fit_by_this_version_counts_as_compiled(folder, monkeypatch):
    assert compiles(double) and not cache.has_compiled()
    cache.note_compiled.__wrapped__()
    assert cache.has_compiled()
    monkeypatch.setattr(cache, "source_digest", lambda: "later")
    assert not cache.has_compiled()


def test_an_abandoned_thread_compiles_nothing_more(folder):
    abandoned = threading.Event()
    with ThreadPoolExecutor(1, initializer=cache.compile_until, initargs=(abandoned,)) as pool:
        assert pool.submit(compiles, double).result()
        abandoned.set()
        assert isinstance(pool.submit(compiles, triple).exception(), KeyboardInterrupt)


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("lambda: C", np.zeros(2), np.ones(2)),
        ("lambda: C", np.uint64(1), np.uint64(2)),
        ("lambda: C", (1, np.zeros(2000)), (1, np.eye(1, 2000, 1000)[0])),
        ("lambda: C", "a", "b"),
        ("lambda x=C: x", 1, 2),
        ("(lambda c: lambda: c)(C)", 1, 2),
        ("lambda: C(1, 2)", namedtuple("Pair", "a b"), namedtuple("Pair", "b a")),
        ("lambda: module.LIMIT", 1, 2),
    ],
)
def test_the_key_sees_every_constant(source, before, after):
    def fingerprint(value):
        module = types.ModuleType("constants")
        module.LIMIT = value
        return compiler.kernel(eval(source, {"C": value, "module": module})).fingerprint

    assert fingerprint(before) == fingerprint(before) != fingerprint(after)


def test_an_interrupt_waits_for_the_function_that_is_being_compiled(folder, monkeypatch):
    save = cache.Cache.save_overload
    monkeypatch.setattr(cache.Cache, "save_overload", lambda *given: signal.raise_signal(signal.SIGINT) or save(*given))
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compiles(double)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not compiles(double)
