"""README.md and docs/, as a Markdown renderer sees them: blocks, inline code, links and headings."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


def _inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [target for token in _inline(page) if (target := token.attrGet("href") or token.attrGet("src"))]


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = (parsed[i + 1].content for i, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
