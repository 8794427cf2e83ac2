"""The tutorial notebook runs in a real kernel, and shows its progress, results and plots there."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "docs/tutorial.ipynb"


class Watching(NotebookClient):
    """Also keeps each update of an output, of which the finished notebook holds only the last."""

    updates = ()

    def process_message(self, message, *args):
        if message["msg_type"] == "update_display_data":
            self.updates += (message["content"]["data"]["text/html"],)
        return super().process_message(message, *args)


@pytest.mark.slow
def test_the_tutorial(store):
    client = Watching(nbformat.read(NOTEBOOK, 4), timeout=600, resources={"metadata": {"path": store.parent}})
    outputs = [output for cell in client.execute().cells for output in cell.get("outputs", ())]
    printed = "".join(output.text for output in outputs if output.output_type == "stream")
    shown = [output.data for output in outputs if "data" in output]

    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert "Trained 3 cells" in printed and "\x1b" not in printed
    assert any(re.match("<progress.*</progress> .*left", html) for html in client.updates)
    assert not any("<progress" in each.get("text/html", "") for each in shown)

    first, second = (each["text/html"] for each in shown if "<table" in each.get("text/html", ""))
    assert all(f">{name}</th>" in first for name in ("optimizer.lr", "sharpness", "first norm"))
    assert "python:lambda-2" in second and sum("image/png" in each for each in shown) == 3
    assert float(re.search(r"test accuracy: (\S+)", printed)[1]) > 0.9
    assert "Pass it again as loss=" in printed and (store.parent / "moons.npz").exists()
