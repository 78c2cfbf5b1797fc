"""The manual's Python runs, its commands are real, and its links lead somewhere."""

import contextlib
import itertools
import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
from typer.main import get_command

from doastream.clients.cli.app import app
from doastream.service.addresses import HTTP, INGEST, PUBLISH
from doastream.service.messages.hop import Hop
from tests.manual import PAGES, ROOT, examples, tokens
from tests.running import running, started

# What a page's examples must leave behind: a way to find it among their variables, and its right value.
OUTCOMES = {
    "README.md": (lambda names: names["result"].angles_deg, pytest.approx([-11.3, 3.7], abs=0.1)),
    "docs/messages.md": (
        lambda names: [Hop.decode(names["frames"]).scatter[63, 0], names["estimate"]["sources"][0]["angle_deg"]],
        [256, pytest.approx(-32.4, abs=0.1)],
    ),
    "docs/python.md": (
        lambda names: [*names["result"].angles_deg, names["message"].sources[0].angle_deg],
        pytest.approx([-11.3, 3.7, 23.7], abs=0.02),
    ),
    "docs/simulator.md": (
        lambda names: names["estimate"](names["snapshots"]).angles_deg - names["truth"].angles_deg,
        pytest.approx([0, 0], abs=0.02),
    ),
}


@contextlib.contextmanager
def with_any_service_it_needs(code):
    """Yield the code, with a service of its own in place of the default addresses."""
    if not re.search("|".join(map(re.escape, [INGEST, PUBLISH, HTTP])), code):
        assert not re.search(r"\b(Sender|Subscriber)\(", code), "spell the addresses out, so that they can be replaced"
        yield code
        return
    with running() as service, contextlib.ExitStack() as stack:
        if INGEST not in code:
            stack.enter_context(started("simulate", "--to", service.ingest))
            assert service.next_estimate(120)
        yield code.replace(INGEST, service.ingest).replace(PUBLISH, service.publish).replace(HTTP, service.http)


@pytest.mark.parametrize("page", sorted({*OUTCOMES, *(page for page in PAGES if examples(page, "python"))}))
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}

    for number, example in enumerate(examples(page, "python"), 1):
        with with_any_service_it_needs(example) as code:
            exec(compile(code, f"example {number} of {page}", "exec"), names)

    if page in OUTCOMES:
        find, expected = OUTCOMES[page]
        assert find(names) == expected


def command_lines(page):
    """Yield the arguments of each `doastream` command in a page's shell examples."""
    for example in examples(page, "sh", "console", ""):
        for line in re.findall(r"(?m)^(?:\$ )?(?:\w+=\S+ )*doastream (.*)", example.replace("\\\n", " ")):
            words = shlex.split(line, comments=True)
            yield list(itertools.takewhile(lambda word: word not in ("|", ">", "&", "&&"), words))


@pytest.mark.parametrize("page", [page for page in PAGES if any(command_lines(page))])
def test_the_commands_and_their_options_exist(page):
    root = get_command(app)
    for words in command_lines(page):
        command = root
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        assert command is not root or words[0].startswith("--"), f"no command {words[0]}"
        if "--help" not in words:
            command.make_context(command.name, words)  # Parses, without running.


def anchors(page):
    pairs = itertools.pairwise(tokens(page))
    headings = [text.content for opening, text in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(link, page):
    address = urlsplit(unquote(link))
    target = (ROOT / page).parent / address.path if address.path else ROOT / page
    if address.scheme:
        return False
    return not target.exists() or bool(address.fragment and address.fragment not in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    spans = [span for token in tokens(page) for span in token.children or ()]
    links = [span.attrs.get("href") or span.attrs["src"] for span in spans if span.type in ("link_open", "image")]

    assert [link for link in links if is_broken(link, page)] == []
