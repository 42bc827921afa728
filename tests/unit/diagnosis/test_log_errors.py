import pytest

from plugins.module_utils.kube.log_errors import MAX_QUOTE, errors_in, quote, read_lines


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("2025-01-01T10:00:00.123456789Z E0101 10:00:00.000001       1 main.go:9] it broke", "it broke"),
        ('time="2025-01-01T10:00:00Z" level=fatal msg="it broke"', 'level=fatal msg="it broke"'),
        (
            '{"level":"error","ts":1,"msg":"Reconciler","error":"it broke","stacktrace":"a"}',
            "level=error Reconciler: it broke",
        ),
        ("\x1b[31mmount: permission denied\x1b[0m", "mount: permission denied"),
        ("[  12.345678] NVRM: the card is odd", "NVRM: the card is odd"),
        ("RuntimeError: no kernel image", "RuntimeError: no kernel image"),
    ],
)
def test_an_error_is_found_in_each_programs_form(line, said):
    assert errors_in(read_lines(f"Starting\n{line}\nCaught signal\n")) == [said]


def test_an_early_error_survives_the_hundreds_that_follow_it():
    log = "\n".join(["Compiling", "a.c:1:1: error: the first", *(f"b.c:{n}:1: error: another" for n in range(500))])
    said = quote(read_lines(log))
    assert "the first" in said and "b.c:499" in said and len(said) <= MAX_QUOTE


def test_a_long_wrapped_error_keeps_its_cause():
    assert quote(read_lines("error: " + "while doing this: " * 100 + "disk full")).endswith("disk full")


def test_a_log_without_an_error_gives_its_last_words_once():
    assert quote(read_lines("one\ntwo\nthree\nfour\n" + "waiting for x\n" * 9)) == "two | three | four | waiting for x"
