import re
import subprocess

from tests.deployment.compose import ROOT
from tests.programs import program

CASES = ROOT / "tests/deployment/rules_test.yml"


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_accepts_the_configuration_and_its_rules():
    promtool("check", "config", ROOT / "services/prometheus/prometheus.yml")


def test_each_rule_fires_when_it_should_and_not_otherwise():
    promtool("test", "rules", CASES)
    rules = re.findall(r"- alert: (\w+)", (ROOT / "services/prometheus/rules.yml").read_text())
    assert set(re.findall(r"alertname: (\w+)", CASES.read_text())) == set(rules)
