import pytest

from plugins.module_utils.kube.redaction import Redactor

SECRET = "hunter22x"


@pytest.mark.parametrize(
    "text",
    [
        "password:  %s",
        '{\\"password\\":\\"%s\\"}',
        "--activationkey=%s",
        "client-key-data: %s",
        "pwd=%s",
        "run --api-key %s now",
        "Authorization: Token %s",
        "curl -u admin:%s",
        "https://me:%s@proxy",
        "%s\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n%s",
    ],
)
def test_a_secret_goes(text):
    assert SECRET not in Redactor().text(text % SECRET)


def test_the_argument_after_a_secrets_flag_goes_and_evidence_stays():
    assert Redactor().data(["--password", SECRET, "-v", "2"]) == ["--password", "[removed]", "-v", "2"]
    evidence = "could not insert 'nvidia': Key was rejected by service; Test PASSED; passthrough: on"
    assert Redactor().text(evidence) == evidence
