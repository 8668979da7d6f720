"""Importing stays light, and compiled code is kept."""

import subprocess
import sys

import pytest

from slabfit.kernels import compiler, special

FIT = "import slabfit as sf; sf.fit('y ~ .', {'y': [1, 3, 2, 5, 4], 'x': [1, 2, 3, 4, 6]}, seed=1)"


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_import_loads_no_numba():
    assert run("import sys, slabfit; print('numba' in sys.modules)").stdout == "False\n"


def test_a_later_run_compiles_nothing_and_prints_nothing():
    run(FIT)
    assert run(FIT).stderr == ""


def test_compiling_is_announced_once(capsys, monkeypatch):
    monkeypatch.setattr(compiler, "_cache_folder", lambda: None)
    with compiler.Stopwatch(announce=True):
        assert compiler.kernel(lambda x: x + 1)(1) == compiler.kernel(lambda x: 2 * x)(1) == 2
    assert capsys.readouterr().err.count("compiling") == 1


@pytest.mark.parametrize("writable", [True, False])
def test_an_unwritable_package_folder_is_passed_over(writable, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(compiler, "_HERE", tmp_path / "file")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("cache" if writable else "file")))
    folder = compiler._cache_folder.__wrapped__()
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
    source = "from slabfit.kernels.compiler import kernel\n@kernel\ndef times(x):\n    return x * 2.0\n"
    (path := tmp_path / "edited.py").write_text(source)
    start = f"import sys; sys.dont_write_bytecode = True; sys.path.append({str(tmp_path)!r}); import edited; "
    run(start + f"open({str(path)!r}, 'w').write({source.replace('2.0', '30.0')!r}); edited.times(1.0)")
    assert run(start + "print(edited.times(1.0))").stdout == "30.0\n"
