import json
import os
import re
import subprocess
from html.parser import HTMLParser

import pytest
from click import ClickException
from storage.smallest import DOMAINS, command, stored, train, write_checkpoint, write_data
from support import need_program

from foil_edge.data.layouts import read_dataset
from foil_edge.report import page as page_module
from foil_edge.report.pictures import pictures
from foil_edge.report.scores import score
from foil_edge.runtime.evaluation import evaluate
from foil_edge.runtime.model import Model
from foil_edge.training.run import FloatScorer
from foil_edge.training.run_io import load_run

MARKUP = ['"><b id="injected">$x^{$', "{{ 7*7 }} &amp; é"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.tables = [], "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "section":
            self._rows = self.tables.setdefault(dict(attributes)["id"], [])
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._cell_at = len(self.text)

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._rows[-1].append(" ".join(self.text[self._cell_at :].split()))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page_module, "TIMING_S", 0)


@pytest.fixture
def report(tmp_path):
    def write(*arguments):
        command("report", *arguments)
        return Page((tmp_path / "foil-report.html").read_text("utf-8"))

    return write


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), DOMAINS[:2])


def cells(result):
    figures = [*result["domains"].values(), result["mean"]]
    return [f"{each['macro']:.1f} {each['micro']:.1f}" for each in figures]


def test_the_figures_are_those_of_evaluate(report, data, tmp_path, capsys):
    run, model = stored("run", tmp_path), stored("model", tmp_path)
    command("evaluate", data, "--run", run, "--json")
    command("evaluate", data, "--model", model, "--json")
    in_float, in_int8 = map(json.loads, capsys.readouterr().out.splitlines())
    page = report(data, "--run", run, "--model", model)
    assert [row[0] for row in page.tables["stages"]] == ["After", *DOMAINS[:2]]
    assert page.tables["stages"][-1][1:] == cells(in_float)
    assert page.tables["int8"][1:3] == [["Float", *cells(in_float)], ["INT8", *cells(in_int8)]]
    header, *rows = page.tables["confusion"][:3]
    shown = {
        row[0]: {name: int(n) for name, n in zip(header[1:], row[1:], strict=True) if n}
        for row in rows
    }
    assert shown == in_float["confusion"][DOMAINS[0]]
    assert {*DOMAINS[:2], "E2-crnn", "classifier"} <= {row[0] for row in page.tables["latency"]}
    assert "no test split" in page.text
    assert str(tmp_path) not in page.text


def test_without_data_it_shows_what_is_stored_and_finds_the_default_folders(report, tmp_path):
    for name in ("run", "model"):
        stored(name, tmp_path).rename(f"foil-{name}")
    page = report()
    assert list(page.tables) == ["domains", "replay", "int8", "latency"]
    agreement = Model("foil-model").manifest.networks[0].agreement["tflite"]
    assert page.tables["int8"][1][-1] == f"{agreement.worst_cosine:.4f}"


def test_the_replay_is_the_same_with_and_without_real_clips(report, data, tmp_path):
    run = stored("run", tmp_path)
    without, given = (
        [each["src"] for tag, each in report(*arguments, "--run", run).elements if tag == "img"]
        for arguments in ([], [data])
    )
    assert without and without == given


def test_a_missing_model(report, tmp_path):
    run = stored("run", tmp_path)
    page = report("--run", run)
    assert "There is no model" in page.text
    assert list(page.tables) == ["domains", "replay"]
    with pytest.raises(ClickException, match="no model in mistyped"):
        report("--run", run, "--model", "mistyped")


def test_a_model_from_before_the_last_domain_is_left_out(report, tmp_path):
    page = report("--run", stored("run", tmp_path), "--model", stored("onnx-model", tmp_path))
    assert "onnx-model is left out" in page.text
    assert list(page.tables) == ["domains", "replay"]


def test_a_model_of_a_run_that_only_looks_the_same(report, data, tmp_path):
    other = train(data, tmp_path / "other", "--seed", 1)
    assert "model is left out" in report("--run", other, "--model", stored("model", tmp_path)).text


@pytest.mark.parametrize("start", ["ensemble", "distill", "import"])
def test_an_earlier_stage_scores_as_the_run_did_then(start, tmp_path, monkeypatch):
    monkeypatch.setattr("foil_edge.training.device._has_bfloat16", lambda: False)
    run, data = tmp_path / "taught", write_data(tmp_path / "data", DOMAINS[1:])
    if start == "ensemble":
        train(data, run, "--recipe", "ensemble", "--domain", DOMAINS[1])
    elif start == "distill":
        command("distill", "--run", stored("run", tmp_path), "--out", run)
    else:
        (tmp_path / "classes").write_text("\n".join(["beep", "knock", *"abcdefgh"]))
        command(
            "import", write_checkpoint(tmp_path / "d.pth"), "--run", run, "--classes", "classes"
        )
    then, dataset = load_run(run), read_dataset(data)
    command("train", data, "--run", run, "--domain", DOMAINS[2])
    stages = score(load_run(run), None, dataset, tmp_path).stages
    assert list(stages) == [then.domains[-1].name, DOMAINS[2]]
    assert stages[then.domains[-1].name] == evaluate(FloatScorer(then), dataset).domains


def test_a_checkpoint_of_527_classes_and_the_run_that_grows_from_it(report, data, tmp_path):
    command("import", write_checkpoint(tmp_path / "cnn14.pth", panns=True))
    for pair in range(16):
        write_data(tmp_path / "many", DOMAINS[:1], [f"class_{pair}", f"class_{pair + 16}"], 1)
    page = report(tmp_path / "many")
    assert "Classes: 527" in page.text
    assert page.tables["domains"][1][:3] == ["AudioSet", "imported", "527"]
    assert page.tables["confusion"][0] == ["True class", "Chosen", "Clips"]
    assert len(page.tables["confusion"]) == 1 + page_module.MOST_MISTAKES
    command("train", data, "--domain", DOMAINS[0])
    assert [row[0] for row in report(data).tables["stages"]] == ["After", DOMAINS[0]]


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A report in which every name is markup."""
    work = tmp_path_factory.mktemp("markup")
    data = write_data(work / "data", DOMAINS[:1], MARKUP)
    (data / DOMAINS[0]).rename(data / "<i>hall")
    run, model, out = train(data, work / "<u>run"), work / "<s>model", work / "page.html"
    command("export", "--run", run, "--model", model, "--format", "onnx")
    command("report", data, "--run", run, "--model", model, "--out", out)
    return out


def assert_names_are_text(page):
    assert all(name in page.text for name in (*MARKUP, "<i>hall", "<u>run", "<s>model"))
    assert not {tag for tag, _ in page.elements} & {"b", "i", "u", "s"}


def test_names_stay_text_and_nothing_is_fetched(marked_up):
    html = marked_up.read_text("utf-8")
    page = Page(html)
    assert_names_are_text(page)
    assert "latency" in page.tables
    assert not re.search(r"<script|<link|href=|url\(|@import|https?:", html)
    sources = [each["src"] for _, each in page.elements if "src" in each]
    assert sources and all(source.startswith("data:image/png;base64,") for source in sources)


@pytest.mark.slow
def test_in_a_browser(marked_up, tmp_path):
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--enable-logging=stderr",
        f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (os.geteuid() == 0),
    ]  # fmt: skip
    done = subprocess.run(
        [need_program("chromium"), *flags, "--dump-dom", marked_up.as_uri()],
        capture_output=True,
        text=True,
        check=True,
    )
    assert_names_are_text(Page(done.stdout))
    assert "Content Security Policy" not in done.stderr


@pytest.mark.parametrize("text", [b"", b"<!doctype html>\n<html>mine", b"\xff\xfe"])
def test_only_a_report_is_overwritten(text, report, tmp_path):
    (tmp_path / "mine.html").write_bytes(text)
    with pytest.raises(ClickException, match=r"mine\.html exists and is not a report"):
        report("--run", stored("run", tmp_path), "--out", "mine.html")
    assert (tmp_path / "mine.html").read_bytes() == text


def test_bad_input_is_named_and_writes_nothing(report, tmp_path):
    run = stored("run", tmp_path)
    for arguments, cause in (
        ([], "no run in foil-run"),
        (["--run", run, "--out", "nowhere/page.html"], "no folder nowhere"),
        ([write_data(tmp_path / "data", DOMAINS[:1], ["beep", "bark"]), "--run", run], "bark"),
    ):
        with pytest.raises(ClickException, match=cause):
            report(*arguments)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "data"}


def test_the_pictures_owe_nothing_to_any_single_recording(tmp_path):
    run = load_run(stored("run", tmp_path))
    drawn = pictures(run)
    for sketches in run.sketches.values():
        sketches.values.mul_(0.5)
    assert run.sketches and all(drawn.values())
    assert pictures(run) == drawn
