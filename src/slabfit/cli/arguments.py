"""From the flags of `slabfit fit` to the arguments of `fit`."""

import csv
import dataclasses
import re
from pathlib import Path
from typing import Any

import slabfit as sf
from slabfit.base.exceptions import InputError
from slabfit.cli.values import read_value

ERROR_MODELS = {
    "normal": "Normal",
    "ar1": "AR1",
    "ma1": "MA1",
    "compound-symmetry": "CompoundSymmetry",
    "kinship": "Kinship",
    "unstructured": "Unstructured",
    "graphical": "Graphical",
    "variance-spline": "VarianceSpline",
    "symmetric-mixture": "SymmetricMixture",
    "student-t": "StudentT",
}
_SHORT_NAMES = {
    "cs": "CompoundSymmetry",
    "mixture": "SymmetricMixture",
    "student": "StudentT",
    "t": "StudentT",
}

# Each error-model flag, and the field that it sets.
_TEXT_FLAGS = {"time": "time", "by": "by", "position": "position", "z": "z", "kind": "kind", "centre": "centre"}
_TEXT_FLAGS |= {"kinship": "matrix"}
_VALUE_FLAGS = {
    "variance": "variance",
    "rho": "rho",
    "step": "step",
    "df": "df",
    "error_prior": "prior",
    "rank": "rank",
}
_PRIOR_FLAGS = ("size", "rate", "other_weight", "pairs", "curves")
_FILE = re.compile(
    r"\.(csv|tsv|txt|gz|bz2|xz|xlsx?|parquet|bed|pgen|vcf|bgz|bcf|bgen|pheno|covar|cov|npy|npz)$", re.IGNORECASE
)
_PASSED_ON = (
    *("family", "event", "match", "weights", "missing", "standardize", "debias", "chains", "threads"),
    *("precision", "draws", "max_time", "seed", "progress"),
)


def fit_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `fit` other than the formula, the data and the candidates."""
    options = {name: flags[name] for name in _PASSED_ON if flags[name] is not None}
    for name in ("censored", "levels"):
        if flags[name] is not None:
            options[name] = next(csv.reader([flags[name]], skipinitialspace=True), [])
    return options | {"errors": _errors(flags), "prior": _prior(flags), "term_priors": _term_priors(flags)}


def candidates_file(text: str | None) -> Path | None:
    """The file that `--candidates` names, unless it lists columns."""
    if text is None or ("," in text and not _FILE.search(text)):
        return None
    return Path(text) if _FILE.search(text) or (len(text) < 250 and Path(text).is_file()) else None


def file_or_names(text: str | None) -> Path | list[str] | None:
    """A path, or a list of names with commas between them."""
    return None if text is None else candidates_file(text) or [name.strip() for name in text.split(",") if name.strip()]


def read_candidates(flags: dict[str, Any]) -> Any:
    """What `.` stands for."""
    given, first, last, regex = (flags[name] for name in ("candidates", "first", "last", "regex"))
    text = given[0] if given else None
    if (first, last, regex) != (None, None, None):
        if text is not None or any(flags[name] is not None for name in ("region", "maf", "variants")):
            raise InputError("--first, --last and --regex choose among the data's columns. Drop --candidates.")
        return sf.columns(first, last, regex)
    if len(given) > 1 or any(flags[name] is not None for name in ("region", "maf", "variants")):
        if not given:
            raise InputError("--region, --maf and --variants choose among genotypes. Give their file in --candidates.")
        return sf.genotypes(given, flags["region"], flags["maf"] or 0, file_or_names(flags["variants"]))
    found = file_or_names(text)
    return read_matrix(found) if isinstance(found, Path) else found


def read_matrix(path: Path) -> Any:
    """A saved NumPy or SciPy matrix. Any other file is left for `fit` to read."""
    import zipfile

    import numpy as np
    from scipy import sparse

    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        return sparse.load_npz(path) if path.suffix.lower() == ".npz" else path
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the matrix {path}: {error}") from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _errors(flags: dict[str, Any]) -> list[Any]:
    given = {flag: flags[flag] for flag in _TEXT_FLAGS if flags[flag] is not None}
    given |= {flag: _error_value(flag, flags[flag]) for flag in _VALUE_FLAGS if flags[flag] is not None}
    written = [part for text in flags["errors"] for part in ([text] if "(" in text else re.split("[,+]", text))]
    if "kinship" in given and not any("kinship" in text.casefold() for text in written):
        written.append("kinship")
    models = []
    unused = set(given)
    for text in written or ["normal"] * ("variance" in given):
        if "(" in text:
            models.append(read_value(text, "--errors"))
            continue
        model = _error_model(text)
        fields = {field.name: field for field in dataclasses.fields(model)}
        settings = {}
        for flag, name in (_TEXT_FLAGS | _VALUE_FLAGS).items():
            if name in fields and flag in given:
                settings[name] = given[flag]
                unused.discard(flag)
            elif name in fields and fields[name].default is fields[name].default_factory:
                raise InputError(f"--errors {text} needs {_flag(flag)}.")
        models.append(model(**settings))
    if unused:
        flag = min(unused)
        name = (_TEXT_FLAGS | _VALUE_FLAGS)[flag]
        takers = [key for key, model in ERROR_MODELS.items() if name in getattr(sf, model).__dataclass_fields__]
        raise InputError(f"{_flag(flag)} needs --errors to be one of {', '.join(takers)}.")
    return models


def _error_value(flag: str, text: str) -> Any:
    duration = flag == "step" and re.fullmatch(r"[0-9.]+\s*[A-Za-z]+", text)
    return text if duration else read_value(text, _flag(flag))


def _error_model(text: str) -> Any:
    names = {model.casefold(): model for model in ERROR_MODELS.values()} | _SHORT_NAMES
    key = re.sub(r"[-_\s]", "", text).casefold()
    if key not in names:
        raise InputError(f"--errors: there is no model {text!r}. Choose from {', '.join(ERROR_MODELS)}.")
    return getattr(sf, names[key])


def read_prior(flags: dict[str, Any]) -> Any:
    """From `--prior`, and the flags for its parts that are written as in Python."""
    text = flags["prior"] or "SpikeSlab()"
    prior = sf.SpikeSlab.theory() if text == "theory" else read_value(text, "--prior")
    if not isinstance(prior, sf.SpikeSlab):
        raise InputError('--prior must be "theory" or "SpikeSlab(...)". Its parts have --size and --rate.')
    changes = {name: read_value(flags[name], _flag(name)) for name in _PRIOR_FLAGS if flags.get(name) is not None}
    if flags.get("background") is not None:
        changes["background"] = flags["background"]
    return dataclasses.replace(prior, **changes)


def _prior(flags: dict[str, Any]) -> Any:
    prior = read_prior(flags)
    changes = {}
    if flags["shared"]:
        changes["shared"] = True
    if flags["prior_weights"] is not None:
        changes["weights"] = _prior_weights(flags["prior_weights"])
    if flags["groups"] is not None:
        changes["groups"] = _groups(flags["groups"])
    return dataclasses.replace(prior, **changes)


def _groups(path: Path) -> Any:
    """A Series from column to group."""
    from slabfit.data.read.cells import as_text
    from slabfit.data.read.formats import as_table
    from slabfit.data.read.levels import require_one_spelling

    table = as_table(path, "the groups", ["column", "group"], ["column", "group"])
    columns, groups = (as_text(table.column(table.header.place(name))) for name in ("column", "group"))
    if (nameless := columns.isna() & groups.notna()).any():
        raise InputError(f"The column is empty in {table.row(int(nameless.argmax()))}. Fill it, or remove the row.")
    if groups.isna().all():
        raise InputError(f"{path} puts no column in a group.")
    require_one_spelling("group", groups.dropna().unique())
    return groups.set_axis(columns)


def _prior_weights(path: Path) -> dict[str, float]:
    from slabfit.data.read.cells import as_text, require_numbers
    from slabfit.data.read.formats import as_table

    table = as_table(path, "the prior weights", ["name", "weight"], ["name"])
    names = as_text(table.column(table.header.place("name")))
    if names.duplicated().any():
        raise InputError(f"{path} lists {names[names.duplicated()].iloc[0]!r} twice. Keep one weight for it.")
    return dict(zip(names, require_numbers(table.column(table.header.place("weight")), table), strict=True))


def _term_priors(flags: dict[str, Any]) -> dict[str, Any]:
    priors = {}
    for text in flags["term_priors"]:
        found = re.fullmatch(r"(.+?)=\s*((?:sf\.)?(?:Gaussian|InverseWishart|MeasurementPrior)\(.*)", text)
        if found is None:
            raise InputError(
                f'--term-prior: cannot read {text!r}. Write NAME=PRIOR, as in "age=Gaussian(0, 2)"; '
                "the prior is Gaussian, InverseWishart or MeasurementPrior."
            )
        priors[found[1].strip()] = read_value(found[2], "--term-prior")
    return priors
