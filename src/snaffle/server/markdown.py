"""A model's Markdown as a tree of elements, which the page builds without ever parsing HTML."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

MOST_CHARACTERS = 50_000
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def markdown_tree(text: str) -> list[Any]:
    """Markdown as nodes, each a string or [tag, attributes, children]. Text past the limit is left unparsed."""
    try:
        nodes = _children(SyntaxTreeNode(PARSER.parse(text[:MOST_CHARACTERS])))
    except RecursionError:
        return [["pre", {}, [text]]]
    return [*nodes, ["pre", {}, [text[MOST_CHARACTERS:]]]] if len(text) > MOST_CHARACTERS else nodes


def _children(node: SyntaxTreeNode) -> list[Any]:
    return [part for child in node.children for part in _parts(child)]


def _parts(node: SyntaxTreeNode) -> list[Any]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return [["br", {}, []]]
        case "code_inline":
            return [["code", {}, [node.content]]]
        case "fence" | "code_block":
            return [["pre", {}, [node.content.removesuffix("\n")]]]
        case "link" | "image":
            # A picture is only linked to: loading it would tell its host whatever the model put in the address.
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = _children(node) or [address]
            return [["a", {"href": address}, label]] if address.startswith(("https://", "http://")) else label
        case "heading":
            return [["h3" if node.tag in ("h1", "h2") else "h4", {}, _children(node)]]
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, _children(node)]]
        case "inline":
            return _children(node)
    return _children(node) if node.hidden else [[node.tag, {}, _children(node)]]
