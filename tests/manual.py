"""The manual's pages, and the examples on them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def examples(page, *languages):
    """Return the code blocks in these languages of a page such as `docs/streams.md`."""
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]
