"""Picks the lines of a log that look like its error, whichever program wrote it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A line's weight: it says only that its program waits; it is ordinary; it may help; it reports an error.
WAITING, PLAIN, HINT, ERROR = range(4)
# Longer lines are cut, so that the patterns stay fast.
MAX_LINE_LENGTH = 4000
MAX_QUOTED_LINE, MAX_QUOTE = 500, 1200
CONTINUATION_LINES = 4
# An error that has come this often is no first try.
REPEATED = 3


class Line(NamedTuple):
    text: str
    weight: int
    times: int = 1


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME = re.compile(
    r'^(?:(?:time=)?"?\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[+-]\d\d:?\d\d)?\]?"?|\[ *\d+\.\d+\])\s?'
)
_ROUND_ID = re.compile(r"reconcileID\W+[0-9a-f-]{36}")
_KLOG = re.compile(r"([IWEF])\d{4} [\d:.]+ +\d+ [\w.-]+:\d+\] ?")
_LEVEL = re.compile(r'\blevel"?[=:] ?"?([a-zA-Z]+)|^\[?(DEBUG|INFO|WARN|ERRO|FATA|[Ww]arning:)')
_NOISE = _any_of(
    r"^\W*$",
    # A shell's trace, a stack trace, and a compiler's progress and warnings.
    r"^\++ ",
    r"^goroutine \d+|^\s*\S+\.go:\d+( \+0x\w+)?$|^created by \S+|^[\w/-]+\.\S+\((0x|\{0x|\.\.\.|\)$)",
    r"^(sigs\.k8s\.io|github\.com|k8s\.io)/\S+$",
    r"^\s*(CC|LD|AR|BTF|MODPOST|CONFTEST:|SYMLINK) |^Skipping BTF|^\s*\d* +\| |:\d+: (warning|note):|objtool:",
    r"^make(\[\d+\])?: (Entering|Leaving) ",
    # The exit traps of NVIDIA's driver container and driver manager.
    r"^Stopping (NVIDIA|NVLink) .*daemon|Un(load|mount)ing NVIDIA driver (kernel modules|rootfs)\W*$|^Caught signal",
    r"Rescheduling all GPU|Performing cleanup on failure|^Cleaning up the package cache|^node/\S+ (un)?labeled",
    # The table of nvidia-smi.
    r"^\|(?!.*err)",
    # The kubelet's answer for a log that it has lost.
    r"^unable to retrieve container logs for",
)
_ERROR_WORDS = _any_of(
    r"(?<![\w/.-])(errors?|err|fatal|panic|fail(s|ed|ure|ing)?|cannot|can't|could ?n[o']t|unable|denied|forbidden"
    r"|unauthorized|refused|rejected|invalid|illegal|unsupported|incompatible|unrecognized|undefined|insufficient"
    r"|mismatch|missing|unavailable|unreachable|timed out|exceeded|expired|killed|abort(ed|ing)|segmentation fault"
    r"|exception|traceback|conflicts?)(?![\w/-]|\.\w)",
    r"\bnot (found|supported|permitted|allowed|defined|signed|valid|available|installed|set|present|match)",
    r"\bno (such|space|route|match|matching|package|valid)\b|\bdoes(n't| not) |read-only file|\bin use\b|\bis busy\b",
    r": line \d+: ",
    r"\bunknown (symbol|flag|field|option|parameter|device)|\bx509:|Status code: [45]|^E: |^NVRM: (?!loading)|\wError:",
)
# Some programs report these at the level of information.
_GRAVE = _any_of(
    r'msg="Error: ',
    r"\bfound 0 \w*GPUs",
    r"no (\w+ )?devices (were )?found|\bXid(Critical|\W+(\(.*\): )?\d)|(marked|as|set to) unhealthy",
)
# Every healthy run may print these.
_HARMLESS = _any_of(
    r"No pre-installed driver detected|the object has been modified|TLS handshake error|Skipping event",
    r"^(?!.*fail).*\berr(or)?\W+<nil>",
    r"(ClusterPolicy|NVIDIADriver instance) is ?n[o']t ready|states not ready",
    r"Neither --kubeconfig nor --master|nvidia-drm module will not be installed|cannot access \S*nvidia-nvswitch",
    r"Skipping library candidate|Detected non-\w+ platform|\wError: (true|false)|tainting kernel|kernel/dkms\.conf",
    r"\b0 (errors|failed)|Ignoring the following XIDs|forced to guess the X",
    r"Unable to determine the (path to install the libglvnd|default X)|metrics: This request is serviced by a module",
    r"Could not locate \S+: pattern \S+ not found|^\s*\"\w+\": (true|false|null|\"\"),?$",
)
# These end a run whatever went wrong, and the installer's advice lists every cause that there could be.
_GENERAL = _any_of(
    r"Installation has failed|This happens most frequently when|Please see the (log entries|file)",
    r"^make(\[\d+\])?: \*\*\*|^\W*(error\W+)?(command )?(exit status|terminated with exit code) \d+\W*$",
)
_WAITS = _any_of(r"\bwaiting (for|until|on|to)\b|\bretry(ing)?\b|driver is not loaded|is cur+ently in \w+ phase")

_MESSAGE_KEYS = ("msg", "message", "error", "err")
_KNOWN_KEYS = (
    *_MESSAGE_KEYS,
    *("level", "ts", "time", "logger", "caller", "stacktrace", "errorVerbose", "reconcileID"),
    *("controller", "controllerGroup", "controllerKind"),
)


def _condensed(text: str) -> str:
    """A line of JSON, less its time and stack trace."""
    try:
        entry = json.loads(text) if text.startswith('{"') else None
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        return text
    said = [entry.get(key) for key in _MESSAGE_KEYS]
    said += [f"{key}={own}" for key, own in entry.items() if key not in _KNOWN_KEYS and isinstance(own, str)]
    return f"level={entry.get('level', 'none')} {': '.join(map(str, filter(None, said)))}" if any(said) else text


def _weight(text: str, level: str) -> int:
    if _HARMLESS.search(text):
        return PLAIN
    if _GENERAL.search(text):
        return HINT
    if level in ("e", "f", "p") or _GRAVE.search(text):
        return ERROR
    if _ERROR_WORDS.search(text):
        return HINT if level in ("d", "i", "w") else ERROR
    return WAITING if _WAITS.search(text) else HINT if level == "w" else PLAIN


def _weighed(log: str) -> Iterator[Line]:
    continues, is_open = 0, False
    for raw in log.splitlines():
        # The kubelet's time may stand before the program's own.
        text = _TIME.sub("", _TIME.sub("", _COLOUR.sub("", raw), 1), 1)
        text = _condensed(text)[:MAX_LINE_LENGTH].rstrip()
        klog = _KLOG.match(text)
        text = text[klog.end() :] if klog else text
        if _NOISE.search(text):
            continue
        said = klog or _LEVEL.search(text)
        weight = _weight(text, (said[said.lastindex or 0][0] if said else "").lower())
        if weight == ERROR:
            continues = CONTINUATION_LINES
        elif continues and (is_open or text[0].isspace()):
            weight, continues = HINT, continues - 1
        else:
            continues = 0
        is_open = text.endswith(":")
        yield Line(" ".join(text.split()), weight)


def read_lines(log: str) -> list[Line]:
    """Without times, traces and exit traps. A line that comes again counts where it came last."""
    latest: dict[str, Line] = {}
    for line in _weighed(log):
        key = re.sub(r"\d+", "0", line.text) if line.weight < HINT else _ROUND_ID.sub("", line.text)
        earlier = latest.pop(key, None)
        latest[key] = line._replace(times=earlier.times + 1) if earlier else line
    return list(latest.values())


def errors_in(lines: Sequence[Line]) -> list[str]:
    return [line.text for line in lines if line.weight == ERROR]


def ends_in_error(lines: Sequence[Line], ordinary_lines: int) -> bool:
    """Programs that work print errors too, and go on. One that is stuck says little that is new after its last."""
    last = max((at for at, line in enumerate(lines) if line.weight == ERROR), default=None)
    if last is None:
        return False
    is_loop = lines[last].times > 1
    return sum(line.weight < HINT and not (is_loop and line.times > 1) for line in lines[last:]) <= ordinary_lines


def shortened(text: str, length: int = MAX_QUOTED_LINE) -> str:
    """A wrapped error has its cause at the end, so the middle goes."""
    return text if len(text) <= length else f"{text[: length // 3]} ... {text[-2 * length // 3 + 5 :]}"


def _from_both_ends(positions: list[int]) -> list[int]:
    """The last error ended the run, and the first may have caused it."""
    return [at for pair in zip(reversed(positions), positions) for at in pair]


def quote(lines: Sequence[Line], first: Sequence[str] = (), length: int = MAX_QUOTE) -> str:
    """The most telling lines that fit, in the log's order. Those in `first` are kept before any other."""
    errors, hints, plain, waits = (
        [at for at, line in enumerate(lines) if line.weight == weight] for weight in (ERROR, HINT, PLAIN, WAITING)
    )
    if errors:
        context = [at for at in (errors[0] - 1, errors[-1] + 1, errors[-1] + 2) if at in plain]
    else:
        context = plain[:-4:-1] + waits[-2:]
    kept = [at for at, line in enumerate(lines) if line.text in first]
    chosen: dict[int, str] = {}
    for at in (*kept, *_from_both_ends(errors)[:24], *hints[:-7:-1], *context):
        text = shortened(lines[at].text)
        if at not in chosen and len(text) <= length:
            chosen[at], length = text, length - len(text) - 3
    return " | ".join(chosen[at] for at in sorted(chosen))
