import ast
import subprocess
import sys
from pathlib import Path

import pytest

from eendream.tools.cli import COMMANDS

ROOT = Path(__file__).parents[1]
LAYERS = ["world_models", "envs", "agents", "tools"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (module + alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_layer_imports_a_later_one(layer):
    later = [["eendream", name] for name in LAYERS[LAYERS.index(layer) + 1 :]]
    found = [(path, name) for path in (ROOT / layer).rglob("*.py") for name in imports(path)]
    assert found
    assert [(path, name) for path, name in found if name.split(".")[:2] in later] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_tool_runs_as_a_script(name):
    command = [sys.executable, ROOT / "tools" / f"{name}.py", "--help"]
    assert f"eendream {name}" in subprocess.check_output(command, text=True)


def test_the_shipped_weights_stay_under_40_mb():
    assert 0 < sum(x.stat().st_size for x in ROOT.glob("world_models/weights/*/*")) < 40e6


def test_help_list_info_and_convert_load_no_torch():
    calls = [[name, "--help"] for name in COMMANDS] + [
        ["list"],
        ["info", "breakout"],
        ["--version"],
    ]
    script = f"""
import contextlib, sys
from eendream.tools.cli import main
for call in {calls}:
    with contextlib.suppress(SystemExit):
        assert main(call) == 0
import eendream.recordings.convert
sys.exit("torch" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "EENDream-Pong-v0" in printed and "frames of its data" in printed


def test_info_tells_of_data_and_of_its_model(fork, tiled, run, refusal):
    assert f"{fork.step_count} steps in 200 episodes" in run("info", fork.folder)
    assert "900 steps in" in run("info", tiled) and "holds    1 frames" in run("info", tiled)
    assert "eendream list" in refusal("info", "nothing")
