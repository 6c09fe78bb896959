"""No name can give orders to a terminal."""

import unicodedata

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from foil_edge.cli.main import main
from foil_edge.console import printable, progress, say, show

HOSTILE = "a\x1b]0;title\x07\x9b2J\r\u202e\udcff"
SPELLED = r"a\x1b]0;title\x07\x9b2J\r\u202e\udcff"
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def test_every_control_character_of_unicode_is_spelled_out():
    left = set(printable("".join(map(chr, range(0x10000)))))
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, left))
    assert not REORDERING & set(map(unicodedata.bidirectional, left))


@given(st.text())
def test_text_may_be_made_printable_twice(text):
    assert printable(printable(text)) == printable(text)


@pytest.mark.parametrize("name", ["bébé", "犬\u3000の声", "می\u200cرود", "C:\\clips", "9\u202fAM"])
def test_ordinary_names_are_unchanged(name):
    assert printable(name) == name


def test_remarks_keep_their_lines_and_results_their_tabs_too(capsys):
    say(f"{HOSTILE}\t1\n2")
    show(f"{HOSTILE}\t1\n2")
    assert capsys.readouterr() == (f"{SPELLED}\t1\n2\n", f"{SPELLED}\\t1\n2\n")


def test_the_title_of_a_progress_bar(capsys):
    assert list(progress([1], "a\x1b]0;b")) == [1]
    assert r"a\x1b]0;b" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["classify"], ["listen", "--input"], ["info"], ["devices"]])
def test_errors_spell_out_a_files_name(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a\x1b]0;title\x07.wav"
    path.mkdir() if command == ["info"] else path.write_text("no audio")
    result = CliRunner().invoke(main, [*command, path.name], color=True, catch_exceptions=False)
    assert result.exit_code and "\x1b" not in result.output
    assert r"a\x1b]0;title\x07.wav" in result.stderr
