import shutil
import subprocess

import pytest
from teaching.clips import heard, write_clips


@pytest.mark.slow
def test_a_pi_teaches_a_class_with_the_device_install_alone(pis, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    data = write_clips(tmp_path / "data" / "wail", "siren")
    for words in ["classes", "remove", "siren"], ["teach", data]:
        command = [pis / "pi4", "-m", "foil_edge", *words, "--model", model]
        subprocess.run(command, check=True, cwd=tmp_path)
    assert "wail" in heard(model, "siren") - heard(model, "knock")
