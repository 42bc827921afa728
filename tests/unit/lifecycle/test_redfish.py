import itertools
import re

import pytest

from plugins.plugin_utils.install_consent import install_consent
from plugins.plugin_utils.redfish import bmc_settings, bmc_steps

MAC, ISO, OTHER_ISO = "b8:ce:f6:00:00:03", "https://files.example.com/node.iso", "https://files.example.com/spp.iso"
TYPED = {"bmc": "bmc-3.example.com", "has_credentials": True, "iso": ISO}
HOST, OTHER_HOST = "gpu-3.ocp4.example.com", "gpu-4.ocp4.example.com"
NODE_NAMES = {HOST: "gpu-3", OTHER_HOST: None}


def facts(uri, **entries):
    return {"redfish_facts": {fact: {"entries": [[{"uri": uri}, what]]} for fact, what in entries.items()}}


def drive(image, connected="URI"):
    return [
        {"MediaTypes": ["USBStick"], "Image": OTHER_ISO},
        {"MediaTypes": ["CD"], "Image": image, "ConnectedVia": connected},
    ]


def systems(power="Off", media=None, override="Disabled"):
    boot = {"BootSourceOverrideEnabled": override, "BootSourceOverrideTarget": "Cd"}
    return facts(
        "/redfish/v1/Systems/1/",
        system={"PowerState": power, "SerialNumber": "CZ123 "},
        nic=[{"MACAddress": ""}, {"PermanentMACAddress": "B8-CE-F6-00-00-03"}],
        boot_override={**boot, "BootSourceOverrideTarget@Redfish.AllowableValues": ["Hdd", "Cd"]},
        virtual_media=drive(None) if media is None else media,
    )


def steps(answer, goal="installed", managers=None, mac=MAC, install=HOST, **settings):
    unknown = {"registered": False, "ready": False, "drained_for": "", "asking": False, "owned": ""}
    presence = {key: settings.pop(key, usual) for key, usual in unknown.items()}
    consent = install_consent(HOST, install, NODE_NAMES, [])
    return bmc_steps(answer, managers or {}, goal, mac, presence, bmc_settings(TYPED | settings), consent)


@pytest.mark.parametrize(
    ("typed", "bmc"),
    [
        (" HTTPS://bmc-3.example.com/redfish/v1/\r\n", "bmc-3.example.com"),
        ("192.0.2.103:8443", "192.0.2.103:8443"),
        ("2001:db8::3", "[2001:db8::3]"),
        ("[2001:db8::3]:443", "[2001:db8::3]:443"),
    ],
)
def test_a_bmc_is_taken_as_people_type_it(typed, bmc):
    assert bmc_settings(TYPED | {"bmc": typed})["bmc"] == bmc


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ({"bmc": ""}, "bare_metal_bmc"),
        ({"bmc": "https://root:hunter2@bmc"}, "bare_metal_bmc"),
        ({"bmc": "http://bmc"}, "HTTPS"),
        ({"has_credentials": False}, "bare_metal_password"),
        ({"iso": "/srv/node.iso"}, "must be a URL"),
        ({"iso": "https://me:hunter2@files/node.iso"}, "bare_metal_iso_password"),
        ({"validate_certs": "ture"}, "true or false"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_repeated(typed, named):
    problem = bmc_settings(TYPED | typed)["problem"]
    assert named in problem and "hunter2" not in problem


def test_a_surveys_values_are_read():
    settings = bmc_settings(TYPED | {"validate_certs": "", "boot_device": None})
    assert (settings["validate_certs"], settings["boot_device"]) == (True, "Cd")


@pytest.mark.parametrize("goal", ["installed", "ejected", "powered_off", "armed"])
def test_nothing_is_done_to_another_machine(goal):
    assert f"It lists {MAC}" in steps(systems(), goal, mac="b8:ce:f6:00:00:04")["problem"]
    assert "CZ123, not CZ999" in steps(systems(), goal, serial="CZ999")["problem"]


def test_a_node_is_never_installed_or_switched_off_whatever_the_consent():
    for power, image in itertools.product(("On", "Off", "PoweringOn", "PoweringOff"), (None, ISO, OTHER_ISO)):
        plan = steps(systems(power, drive(image)), registered=True)
        assert not plan["install"] and not plan["power_off"] and plan["power_on"] == (power == "Off")
        assert plan["eject"] == [ISO] * (image == ISO)


@pytest.mark.parametrize("goal", ["installed", "ejected"])
def test_an_installation_under_way_is_left_alone(goal):
    assert steps(systems("On", drive(ISO)), goal, install=[])["told"] == []
    assert steps(systems("On"), goal, asking=True)["told"] == []


@pytest.mark.parametrize("install", [None, "", [], False, "false", [OTHER_HOST]])
@pytest.mark.parametrize("image", [None, ISO])
def test_a_server_that_is_off_is_installed_only_if_it_is_named(install, image):
    off = systems("Off", drive(image))
    argument = re.search(r"`-e bare_metal_install=(\S+)`", steps(off, install=install)["problem"])[1]
    assert argument.split(",") == [*(install if isinstance(install, list) else []), HOST]
    assert steps(off, install=argument)["install"]


@pytest.mark.parametrize(
    "typed", [True, "true", "yes", "all", "*", "gpu-*", "gpu_nodes", [HOST, "gpu-9"], {HOST: True}]
)
def test_consent_that_is_no_list_of_nodes_is_refused_with_the_argument(typed):
    consent = install_consent(HOST, typed, NODE_NAMES, [])
    assert not consent["given"] and f"`-e bare_metal_install={HOST}`" in consent["problem"]


def test_the_advice_covers_the_runs_other_servers_and_the_old_variable():
    consent = install_consent(HOST, [], NODE_NAMES, ["gpu-3", OTHER_HOST], has_old_variable=True)
    assert "bare_metal_reinstall no longer" in consent["problem"] and f"={HOST},{OTHER_HOST}`" in consent["advice"]


@pytest.mark.parametrize("goal", ["installed", "powered_off"])
def test_a_server_that_is_off_is_not_the_machine_of_a_ready_node(goal):
    assert "runs elsewhere" in steps(systems(), goal, registered=True, ready=True)["problem"]
    assert "problem" not in steps(systems(), goal, registered=True, ready=True, drained_for="removal")


def test_a_machine_that_runs_something_else_needs_consent():
    running = systems("On", drive(OTHER_ISO))
    assert f"bare_metal_install={HOST}" in steps(running, install=[])["problem"]
    plan = steps(running, install=f" GPU-3, {OTHER_HOST}.", serial="cz123")
    assert plan["power_off"] and plan["eject"] == [OTHER_ISO] and plan["install"]


@pytest.mark.parametrize("goal", ["installed", "powered_off"])
def test_a_machine_that_the_cluster_manages_is_refused(goal):
    assert steps(systems(), goal, owned="It belongs to a BareMetalHost.")["problem"] == "It belongs to a BareMetalHost."


def test_the_managers_drive_serves_where_the_system_has_none():
    assert "no virtual CD drive" in steps(systems(media=[]))["problem"]
    machine = steps(systems(media=[]), managers=facts("/redfish/v1/Managers/iDRAC.1", virtual_media=drive(None)))[
        "machine"
    ]
    assert (machine["media_category"], machine["media_resource"]) == ("Manager", "iDRAC.1")


def test_media_and_override_must_both_read_back():
    assert "problem" not in steps(systems(media=drive(ISO), override="Once"), "armed")
    assert "holds nothing" in steps(systems(media=drive(ISO, "NotConnected"), override="Once"), "armed")["problem"]
    assert "the usual device" in steps(systems(media=drive(ISO)), "armed")["problem"]
    assert "one of Hdd, Cd" in steps(systems(), boot_device="UsbCd")["problem"]


def test_an_untrusted_certificate_names_both_ways_out():
    assert "bare_metal_ca_path" in steps({"msg": "[SSL: CERTIFICATE_VERIFY_FAILED] self-signed"})["problem"]
