"""The grammar that named.conf and dhcpd.conf share: words, then a semicolon or a block."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Callable

from .source import Source, Token, unquoted
from .workspace import Includes, path_in_file

MAX_BLOCK_DEPTH = 100


def _grammar(comment: str, unclosed: str, word: str) -> re.Pattern[str]:
    return re.compile(
        rf'(?P<blank>\s+)|(?P<comment>{comment})|(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")|(?P<unclosed>{unclosed})'
        rf"|(?P<mark>[{{}};,])|(?P<word>{word})",
        re.DOTALL | re.ASCII,
    )


DHCPD = _grammar(r"#[^\n]*", '"', r'[^\s{};,"#]+')
NAMED = _grammar(r"(?:#|//)[^\n]*|/\*.*?\*/", r'"|/\*', r'(?:[^\s{};,"#/]|/(?![/*]))+')


@dataclass(eq=False)
class Statement:
    source: Source
    tokens: list[Token]
    start: int
    end: int
    parent: Statement | None = field(default=None, repr=False)
    opening: int | None = None
    children: list[Statement] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.words = [unquoted(token.text) for token in self.tokens]
        self.keyword = self.words[0].lower() if self.words else ""

    def begins(self, *words: str) -> bool:
        return self.keyword == words[0] and [word.lower() for word in self.words[1 : len(words)]] == list(words[1:])

    def find(self, *words: str) -> Statement | None:
        """The child that begins with these words. Of several, the last counts."""
        return next((child for child in reversed(self.children) if child.begins(*words)), None)

    def value(self, *words: str) -> str | None:
        """The word that follows them."""
        child = self.find(*words)
        return child.words[len(words)] if child and len(child.words) > len(words) else None

    def walk(self) -> Iterator[Statement]:
        for child in self.children:
            yield child
            yield from child.walk()

    def scopes(self) -> Iterator[Statement]:
        """This statement and those around it, from the inside out."""
        scope: Statement | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def place(self) -> str:
        return self.source.place(self.start)


# Gives the files that an include means, from its argument and from what has been read so far.
Resolver = Callable[[str, Statement], "list[str]"]


class _Parser:
    def __init__(self, includes: Includes, grammar: re.Pattern[str], resolve: Resolver, root: Statement) -> None:
        self.includes, self.grammar, self.resolve, self.root = includes, grammar, resolve, root

    def read(self, source: Source, outer: Statement) -> None:
        scope = outer
        pending: list[Token] = []
        for token in source.tokens(self.grammar):
            if token.kind in ("blank", "comment"):
                continue
            if token.text not in ("{", "}", ";"):
                pending.append(token)
                continue
            if pending or token.text == "{":
                # The last field of an option's definition has no semicolon.
                end = pending[-1].end if token.text == "}" else token.end
                statement = Statement(source, pending, (pending or [token])[0].start, end, scope)
                scope.children.append(statement)
                pending = []
                if token.text == "{":
                    statement.opening, scope = token.start, statement
                    if sum(1 for _ in scope.scopes()) > MAX_BLOCK_DEPTH:
                        raise source.error(token.start, f"blocks are nested deeper than the limit of {MAX_BLOCK_DEPTH}")
                elif statement.keyword == "include" and len(statement.words) == 2:
                    self._include(statement, scope)
            if token.text == "}":
                if scope is outer or not scope.parent:
                    raise source.error(token.start, "this } closes nothing")
                scope.end, scope = token.end, scope.parent
        if scope is not outer:
            raise source.error(scope.start, "the block that starts here is never closed")
        if pending:
            raise source.error(pending[0].start, "the statement that starts here lacks its semicolon")

    def _include(self, statement: Statement, scope: Statement) -> None:
        for path in self.resolve(path_in_file(statement.words[1]), self.root):
            with self.includes.open(path, statement.source, statement.start) as included:
                self.read(included, scope)


def parse(includes: Includes, path: str, grammar: re.Pattern[str], resolve: Resolver) -> Statement:
    """The whole configuration as one block, with included statements in their place."""
    with includes.open(path) as source:
        root = Statement(source, [], 0, len(source.text))
        _Parser(includes, grammar, resolve, root).read(source, root)
    return root
