"""Every command of the manual is taken by the real parser, whether or not it can run here."""

import argparse
import os
import re
import runpy
import shlex
import sys
from unittest import mock

import pytest
from typer.main import get_command

from tests.manual.pages import BLOCKS, PAGES, ROOT
from tuner.cli import app

COMMANDS = get_command(app).commands
LINES = [line for block in BLOCKS for line in block.commands]
SPANS = [span for page in PAGES.values() for span in page.spans]


class Parsed(Exception):
    pass


def following(start, texts):
    found = (re.match(f"(?:{start})(.*)", text, re.DOTALL) for text in texts)
    return sorted({tuple(shlex.split(match[1], comments=True)) for match in found if match})


@pytest.mark.parametrize(
    "words", following(r"tuner |python3 run\.py (?!test|setup)", LINES), ids=" ".join
)
def test_a_command_line_parses(words):
    name, *arguments = words
    assert COMMANDS[name].make_context(name, arguments).params


def test_commands_in_running_text_have_the_options_that_it_gives_them():
    for name, *words in following("tuner (?=[a-z])", SPANS):
        options = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= {*options, "--help"}, name


@pytest.mark.parametrize("words", following("python3? benchmarks/", LINES + SPANS), ids=" ".join)
def test_a_benchmark_takes_its_arguments(words, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def only_parse(parser):
        parser.allow_abbrev = False
        raise Parsed(parse(parser))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", only_parse)
    monkeypatch.setattr(sys, "argv", list(words))
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    with mock.patch.dict(os.environ), pytest.raises(Parsed):
        runpy.run_path(str(ROOT / "benchmarks" / words[0]), run_name="__main__")
