"""Stand-ins for NVIDIA's programs."""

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


MPS_CONTROL = """\
import json, os, socket, sys
folder, door = os.environ["CUDA_MPS_PIPE_DIRECTORY"], socket.socket(socket.AF_UNIX)
if sys.argv[1:] != ["-d"]:
    if door.connect_ex(f"{{folder}}/control"):
        sys.exit("Cannot find MPS control daemon process")
    door.sendall(sys.stdin.buffer.read())
    door.recv(1)
    sys.exit()
if os.environ.get("MPS_IS_BROKEN"):
    sys.exit("no permission")
door.bind(f"{{folder}}/control")
door.listen()
if pid := os.fork():
    with open({log!r}, "a") as log:
        print(json.dumps(dict(pid=pid, folder=folder, gpus=os.environ["CUDA_VISIBLE_DEVICES"])), file=log)
    sys.exit()
while door.accept()[0].recv(100) != b"quit\\n":
    pass
"""


def mps_control(folder, log):
    """A daemon that answers on a socket until it is told to quit. Each that starts adds a line to `log`."""
    return program(folder, "nvidia-cuda-mps-control", MPS_CONTROL.format(log=str(log)))
