"""The locus plot."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles.summary import associations, linked, write_panel
from scipy import stats

import slabfit as sf
from slabfit.data.read.genes import read_genes
from slabfit.data.read.genotypes.variants import Region

GTF = """#!genome-build x
1\ta\tgene\t5001\t9000\t.\t-\t.\tgene_id "E1"; gene_name "A$B$";
1\ta\texon\t5001\t5500\t.\t-\t.\tgene_id "E1"; gene_name "A$B$";
1\ta\tgene\t900000\t990000\t.\t+\t.\tgene_id "E2";
2\ta\tgene\t5001\t9000\t.\t+\t.\tgene_id "E3";
"""
BED = "track name=x\nchr1\t5000\t9000\tA$B$\t0\t-\t0\t0\t0\t1\t500,\t0,\nchr2\t5000\t9000\tE3\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng = np.random.default_rng(0)
    calls = linked(4000, 40, rng)
    calls[:, 11:20] = calls[:, [10]]
    table = associations(calls, 1.5 * calls[:, 10] + rng.normal(size=4000))
    panel = write_panel(tmp_path_factory.mktemp("locus") / "panel.bed", calls)
    return calls, table, sf.fit_summary(table, panel, seed=1, threads=1)


def panels(fit, **arguments):
    ax = fit.plot("locus", Figure().add_subplot(), **arguments)
    return sorted(ax.figure.axes, key=lambda own: -own.get_position().y0)


def test_associations_are_coloured_by_linkage_above_probabilities_on_their_own_scale(study):
    calls, table, fit = study
    above, below = panels(fit)
    assert above.get_title("left") == "chr1:1,000\u201340,000"
    squares = np.corrcoef(calls.T)[10] ** 2
    # The strongest p-values are too small for a float.
    heights = -(stats.norm.logsf((table["BETA"] / table["SE"]).abs()) + np.log(2)) / np.log(10)
    assert heights.max() > 400
    for band, dots in enumerate(above.collections[:5]):
        own = np.minimum(5 * squares, 4).astype(int) == band
        np.testing.assert_allclose(dots.get_offsets(), np.column_stack((table["BP"] / 1e6, heights))[own], rtol=1e-6)
    assert fit.pip.max() < below.get_ylim()[1] < 0.2


@pytest.mark.parametrize(("name", "text"), [("g.gtf", GTF), ("g.bed", BED)])
def test_genes_come_from_bed_and_gtf(study, name, text, tmp_path):
    (tmp_path / name).write_text(text)
    (gene,) = read_genes(tmp_path / name, Region("chr1", 1, 40_000))
    assert (gene.start, gene.end, gene.strand, gene.exons) == (5001, 9000, "-", {(5001, 5500)})
    assert [own.get_text() for own in panels(study[2], genes=tmp_path / name)[2].texts] == ["\u2190A\\$B\\$"]


def test_genes_that_cannot_be_drawn(study, tmp_path):
    fit = study[2]
    (tmp_path / "g.bed").write_text("1\t5\tx\tA\n")
    with pytest.raises(sf.InputError, match="line 1 of"):
        panels(fit, genes=tmp_path / "g.bed")
    with pytest.raises(sf.InputError, match="for the locus plot"):
        fit.plot("pip", genes=tmp_path / "g.bed")
    with pytest.warns(UserWarning, match="No gene lies in"):
        assert len(panels(fit, genes=pd.DataFrame([["7", 1, 2, "A"]]))) == 2


def test_the_report_names_the_locus_and_a_fit_without_its_data_is_still_drawn(study, tmp_path):
    fit = study[2]
    fit.report(tmp_path / "r.html")
    assert "<h1>Which variants at chr1:1,000\u201340,000 affect the trait?" in (tmp_path / "r.html").read_text()
    fit.save(tmp_path / "bare", data=False)
    above, _ = panels(sf.load(tmp_path / "bare"))
    assert len(above.collections[0].get_offsets()) == 40
