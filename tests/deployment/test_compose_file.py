import re

from tests.deployment.compose import IMAGE, ROOT, SERVICES, configuration

DOCKERFILE = (ROOT / "services" / "Dockerfile").read_text()


def test_ports_are_published_on_loopback_only():
    ports = [port for service in configuration()["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_services_share_one_image_that_is_never_pulled_and_does_not_run_as_root():
    ours = {name: each for name, each in configuration()["services"].items() if each["image"] == IMAGE}
    assert ours.keys() > set(SERVICES)
    assert {service["pull_policy"] for service in ours.values()} == {"never", "build"}
    assert not any("user" in service for service in ours.values())
    assert re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE) == ["10001"]


def test_every_volume_is_mounted_on_a_folder_that_the_user_owns():
    owned = re.search(r"install -d -o stream-cp -g stream-cp (.*)", DOCKERFILE)[1].split()
    ours = [service for service in configuration()["services"].values() if service["image"] == IMAGE]
    assert {volume["target"] for service in ours for volume in service["volumes"]} <= set(owned)


def test_every_folder_in_a_services_settings_is_a_volume():
    for name in SERVICES:
        service = configuration()["services"][name]
        folders = {value for value in service["environment"].values() if value.startswith("/")}
        assert folders == {volume["target"] for volume in service["volumes"]}


def test_the_broker_is_the_release_that_the_tests_run():
    release = re.search(
        r"kafka_2.13</artifactId>\s*<version>(.*)<", (ROOT / "services/kafka/pom.xml").read_text()
    )
    assert configuration()["services"]["kafka"]["image"] == f"apache/kafka:{release[1]}"
