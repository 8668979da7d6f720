import html
import re
import shutil

import matplotlib
import pytest

import slabfit as sf
from slabfit.present import report


def words(fit, folder):
    fit.report(folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    return " ".join(html.unescape(re.sub(r"(?s)<head>.*</head>|<[^>]*>", " ", page)).split())


def test_it_says_what_was_found_and_left_out(fits, tmp_path):
    fit = fits("messy")
    said = words(fit, tmp_path)
    assert "x0 Associated with higher y. over 99%" in said
    assert "At least one of x1, x2" in said
    assert "site over 99%" in said
    assert all(note in said for note in (*fit.notes, fit.unsettled[0]))
    assert said.index("Do not rely on these numbers") < said.index("What was found")


@pytest.mark.parametrize(
    ("model", "phrases"),
    [
        ("normal", ["The computation settled", "2 firm findings", "No row was left out"]),
        ("empty", ["no firm finding"]),
        ("curves", ["no candidates", "y changes with z", "y changes with w", "Where the noise is large"]),
        ("graph", ["x3 on y2 Associated with higher y2", "directly linked", "correlated between"]),
    ],
)
def test_it_follows_the_model(fits, tmp_path, model, phrases):
    said = words(fits(model), tmp_path)
    assert [phrase for phrase in phrases if phrase not in said] == []
    assert not re.search(r"\bnan\b", said)


def test_the_users_style_and_the_report_leave_each_other_alone(fits, tmp_path):
    fits("empty").report(tmp_path / "first.html")
    with matplotlib.rc_context({"axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        fits("empty").report(tmp_path / "second.html")
        assert dict(matplotlib.rcParams) == before
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


def test_a_failure_keeps_the_old_file(fits, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(report, "image", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fits("normal").report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    monkeypatch.setattr(report, "image", lambda *_: "")
    with pytest.raises(sf.InputError, match="Cannot write"):
        fits("normal").report(tmp_path / "absent" / "report.html")


@pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on PATH")
def test_in_a_browser_at_phone_width(fits, tmp_path, script):
    api = pytest.importorskip("playwright.sync_api")
    path, requests = tmp_path / "report.html", []
    fits("awkward").report(path)
    quiet = [
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        # Without its security policy, which would hide a fault in the page itself.
        page = browser.new_page(viewport={"width": 360, "height": 740}, bypass_csp=True, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        sideways = "[...document.querySelectorAll('html, .table')].map(e => e.scrollWidth - e.clientWidth)"
        assert set(page.evaluate(sideways)) == {0}
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.locator("script, b, i").count() == 0
        assert page.title() == "What explains <b>$y^$?"
        assert script in page.inner_text("main")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
