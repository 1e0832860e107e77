"""A stand-in for NVIDIA's nvidia-smi."""

import os
import sys

SMI = """\
import sys
cards, driver = {cards!r}, {driver!r}
fields = sys.argv[1].removeprefix("--query-gpu=").split(",")
if "compute_cap" in fields and driver < "510":
    print('Field "compute_cap" is not a valid field to query.')
    sys.exit(2)
for index, (name, capability) in enumerate(cards):
    card = dict(index=str(index), uuid=f"GPU-{{index}}abc", name=name, driver_version=driver, compute_cap=capability)
    print(", ".join(card[field] for field in fields))
"""
V100, A100, B200 = ("Tesla V100-SXM2-16GB", "7.0"), ("NVIDIA A100-SXM4-40GB", "8.0"), ("NVIDIA B200", "10.0")


def program(folder, name, source):
    """Returns a PATH on which it is found."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!{sys.executable}\n{source}")
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def nvidia_smi(folder, driver, *cards):
    return program(folder, "nvidia-smi", SMI.format(cards=cards, driver=driver))
