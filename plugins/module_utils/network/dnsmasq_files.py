"""The lines of all the files that dnsmasq reads: options, DHCP hosts, and hosts and ethers tables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import GpuFleetError
from .source import Edit, Source, Token
from .workspace import Includes, Workspace, path_in_file, real_path

HOSTS, ETHERS = "/etc/hosts", "/etc/ethers"

OPTIONS = re.compile(
    r'(?P<newline>\n)|(?P<blank>[^\S\n]+)|(?P<comment>(?<!\S)#[^\n]*)|(?P<string>"(?:[^"\\\n]|\\.)*")'
    r'|(?P<unclosed>")|(?P<mark>[=,])|(?P<word>[^\s=,"]+)',
    re.ASCII,
)
TABLE = re.compile(r"(?P<newline>\n)|(?P<blank>[^\S\n]+)|(?P<comment>#[^\n]*)|(?P<word>[^\s#]+)", re.ASCII)
_OPTION = re.compile(r'"?[\w-]+"?')
_BARE_HOST = re.compile(
    r'^[^#="\n]*(?:[0-9a-f]{1,2}:){5}[0-9a-f]{1,2}(?![0-9a-f;])[^=\n]*$', re.MULTILINE | re.IGNORECASE
)
_DEBIAN_FOLDER = re.compile(r"""^CONFIG_DIR=["']?([^"'\s]+)""", re.MULTILINE)


@dataclass(eq=False)
class Line:
    """`option` is "hosts" or "ethers" for the lines of those tables."""

    source: Source
    option: str
    fields: list[Token]
    start: int
    end: int

    @cached_property
    def values(self) -> list[str]:
        return [field.text.replace('"', "") for field in self.fields]

    @property
    def place(self) -> str:
        return self.source.place(self.start)

    def like_this(self, values: Sequence[str], option: str | None = None) -> str:
        """A line with other values, spaced as this one is."""
        text, fields = self.source.text, self.fields
        head = text[self.source.line_start(self.start) : fields[0].start] if fields else f"{self.option}="
        comma = " " if self.option in ("hosts", "ethers") else ","
        if fields[1:]:
            comma = text[fields[0].end : fields[1].start]
        return head.replace(self.option, option or self.option) + comma.join(values)

    def followed_by(self, lines: Sequence[str]) -> Edit:
        source = self.source
        return source.insert_lines(source.past_marked_block(source.line_end(self.end), len(source.text)), lines)

    def removal(self) -> Edit:
        return self.source.replace(self.source.line_start(self.start), self.source.line_end(self.end), "")


def _token_lines(source: Source, grammar: re.Pattern[str]) -> Iterator[list[Token]]:
    line: list[Token] = []
    for token in source.tokens(grammar):
        if token.kind == "newline" and line:
            yield line
            line = []
        elif token.kind not in ("newline", "blank", "comment"):
            line.append(token)


def _fields(source: Source, tokens: Sequence[Token], start: int) -> list[Token]:
    """What stands between the commas, without the blanks around it."""
    fields, end = [], None
    for token in [*tokens, Token("mark", ",", start)] if tokens else ():
        if token.text == ",":
            fields.append(Token("field", source.text[start : end or start], start))
            start, end = token.end, None
        else:
            start, end = start if end else token.start, token.end
    return fields


def _files_in(folder: str, suffixes: Sequence[str] = ()) -> list[str]:
    """As in conf-dir, `*.conf` selects files by suffix and `.bak` excludes them."""
    required = tuple(suffix[1:] for suffix in suffixes if suffix.startswith("*") and suffix[1:])
    shut_out = ("~", *(suffix for suffix in suffixes if suffix and not suffix.startswith("*")))
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise GpuFleetError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    names = [name for name in names if name[0] != "." and not (name[0] == name[-1] == "#")]
    names = [name for name in names if not name.endswith(shut_out) and (not required or name.endswith(required))]
    return [path for path in (os.path.join(folder, name) for name in names) if os.path.isfile(path)]


class DnsmasqFiles:
    def __init__(self, workspace: Workspace, path: str) -> None:
        self.lines: list[Line] = []
        self.dhcp_host_files: list[Source] = []
        self._includes = Includes(workspace)
        self._folder = os.path.dirname(path)
        self.main = workspace.read(path)
        has_options = any("=" in [token.text for token in line] for line in _token_lines(self.main, OPTIONS))
        self.is_bare_hosts_file = not has_options and bool(_BARE_HOST.search(self.main.text))
        self.checker = [] if self.is_bare_hosts_file else ["dnsmasq", "--test", f"--conf-file={path}"]
        if self.is_bare_hosts_file:
            self._read_dhcp_hosts(self.main)
            return
        self._require_option_first()
        self._read_options(path)
        # Debian's unit names a folder on the command line.
        defaults = os.path.join(self._folder, "default", "dnsmasq")
        is_debian = os.path.basename(path) == "dnsmasq.conf" and os.path.isfile(defaults)
        if named := is_debian and _DEBIAN_FOLDER.search(workspace.read(defaults).text):
            self.checker.append(f"--conf-dir={named[1]}")
            self._read_folder(named[1].split(","), None)
        for option, table, is_read in (
            ("hosts", HOSTS, not self.all("no-hosts")),
            ("ethers", ETHERS, self.all("read-ethers")),
        ):
            for source in self._open_data(table, None) if is_read else ():
                self._read_table(source, option)

    def _require_option_first(self) -> None:
        """Any text splits into lines, so without the checker another server's file would be edited."""
        words = next(_token_lines(self.main, OPTIONS), [])
        if words and (not _OPTION.fullmatch(words[0].text) or any(word.text != "=" for word in words[1:2])):
            raise self.main.error(words[0].start, "this is no option of dnsmasq. Check the path and the format")

    def all(self, *options: str) -> list[Line]:
        return [line for line in self.lines if line.option in options]

    def is_writable(self, line: Line) -> bool:
        """The system's own tables serve more than dnsmasq, and a generated file is another tool's."""
        source = line.source
        return source is self.main or not (source.banner or source.path in (real_path(HOSTS), real_path(ETHERS)))

    def at_end(self, lines: Sequence[str], source: Source | None = None) -> Edit:
        source = source or self.main
        return source.insert_lines(len(source.text), lines)

    def _path(self, value: str) -> str:
        return real_path(os.path.join(self._folder, path_in_file(value)))

    def _read_folder(self, values: Sequence[str], line: Line | None) -> None:
        for path in _files_in(self._path(values[0]), values[1:]):
            self._read_options(path, line)

    def _read_options(self, path: str, at: Line | None = None) -> None:
        is_repeat = real_path(path) in self._includes.paths
        with self._includes.open(path, at.source if at else None, at.start if at else 0) as source:
            for tokens in () if is_repeat else _token_lines(source, OPTIONS):
                fields = _fields(source, tokens[2:], tokens[1].end) if tokens[1:] and tokens[1].text == "=" else []
                line = Line(source, tokens[0].text.strip('"'), fields, tokens[0].start, tokens[-1].end)
                if line.option not in ("hosts", "ethers"):
                    self.lines.append(line)
                if any(line.values):
                    self._follow(line)

    def _follow(self, line: Line) -> None:
        if line.option == "conf-file":
            self._read_options(self._path(line.values[0]), line)
        elif line.option == "conf-dir":
            self._read_folder(line.values, line)
        elif line.option in ("dhcp-hostsfile", "dhcp-hostsdir"):
            for source in self._open_data(self._path(line.values[0]), line):
                self._read_dhcp_hosts(source)
        elif line.option in ("addn-hosts", "hostsdir"):
            for source in self._open_data(self._path(line.values[0]), line):
                self._read_table(source, "hosts")

    def _open_data(self, path: str, at: Line | None) -> Iterator[Source]:
        """dnsmasq runs without the files that are missing."""
        for file in _files_in(path) if os.path.isdir(path) else [path] * os.path.isfile(path):
            if real_path(file) not in self._includes.paths:
                with self._includes.open(file, at.source if at else None, at.start if at else 0) as source:
                    yield source

    def _read_dhcp_hosts(self, source: Source) -> None:
        self.dhcp_host_files.append(source)
        for tokens in _token_lines(source, OPTIONS):
            fields = _fields(source, tokens, tokens[0].start)
            self.lines.append(Line(source, "dhcp-host", fields, tokens[0].start, tokens[-1].end))

    def _read_table(self, source: Source, option: str) -> None:
        for tokens in _token_lines(source, TABLE):
            self.lines.append(Line(source, option, tokens, tokens[0].start, tokens[-1].end))

    def facts(self, without: Sequence[Line]) -> list[tuple[str, list[str]]]:
        skipped = set(without)
        return [(line.option, line.values) for line in self.lines if line not in skipped]
