import itertools

import pytest

from plugins.filter.bmc_settings import bmc_settings
from plugins.filter.bmc_steps import bmc_steps

MAC, ISO, OTHER_ISO = "b8:ce:f6:00:00:03", "https://files.example.com/node.iso", "https://files.example.com/spp.iso"
TYPED = {"bmc": "bmc-3.example.com", "has_credentials": True, "iso": ISO}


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


def steps(answer, goal="installed", managers=None, mac=MAC, registered=False, asking=False, owned="", **typed):
    presence = {"registered": registered, "asking": asking, "owned": owned}
    return bmc_steps(answer, managers or {}, goal, mac, presence, bmc_settings(TYPED | typed))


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
    settings = bmc_settings(TYPED | {"validate_certs": "", "reinstall": "false", "boot_device": None})
    assert (settings["validate_certs"], settings["reinstall"], settings["boot_device"]) == (True, False, "Cd")


@pytest.mark.parametrize("goal", ["installed", "ejected", "powered_off", "armed"])
def test_nothing_is_done_to_another_machine(goal):
    assert f"It lists {MAC}" in steps(systems(), goal, mac="b8:ce:f6:00:00:04")["problem"]
    assert "CZ123, not CZ999" in steps(systems(), goal, serial="CZ999")["problem"]


def test_a_node_is_never_installed_or_switched_off_whatever_the_consent():
    for power, image in itertools.product(("On", "Off", "PoweringOn", "PoweringOff"), (None, ISO, OTHER_ISO)):
        plan = steps(systems(power, drive(image)), registered=True, reinstall=True)
        assert not plan["install"] and not plan["power_off"] and plan["power_on"] == (power == "Off")
        assert plan["eject"] == [ISO] * (image == ISO)


@pytest.mark.parametrize("goal", ["installed", "ejected"])
def test_an_installation_under_way_is_left_alone(goal):
    assert steps(systems("On", drive(ISO)), goal, reinstall=True)["told"] == []
    assert steps(systems("On"), goal, asking=True, reinstall=True)["told"] == []


def test_a_machine_that_runs_something_else_needs_consent():
    running = systems("On", drive(OTHER_ISO))
    assert "bare_metal_reinstall=true" in steps(running)["problem"]
    plan = steps(running, reinstall="yes", serial="cz123")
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
