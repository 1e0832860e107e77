# A lab's own machines, over SSH. Change the five fields marked CHANGE, then, from this folder:
#
#     ray up cluster.yaml
#     python orchestrator/launch.py
#
# Each machine needs the same Python (3.11 or later, with venv), the same path to the login's home, rsync, and its
# GPU driver. docs/clusters.md has the rest.
cluster_name: gensweep

provider:
  type: local
  head_ip: HEAD_ADDRESS  # CHANGE
  worker_ips: [WORKER_ADDRESS]  # CHANGE: the other machines, or []
  store: /SHARED/FOLDER  # CHANGE: a folder that all machines mount, or s3://bucket/folder. Each sweep gets one in it.

auth:
  ssh_user: LOGIN  # CHANGE
  ssh_private_key: ~/.ssh/id_ed25519  # CHANGE: Ray copies it to the head, so make one for the purpose

auth_mode: token

# Named one by one, because Ray reads every byte under a mount, excluded or not.
file_mounts:
  ~/gensweep/gensweep: ./gensweep
  ~/gensweep/analysis: ./analysis
  ~/gensweep/orchestrator: ./orchestrator
  ~/gensweep/worker: ./worker
  ~/gensweep/scripts: ./scripts
  ~/gensweep/pyproject.toml: ./pyproject.toml
  ~/gensweep/README.md: ./README.md
rsync_exclude: ["**/__pycache__"]

# The head records the versions that it installed, and the workers install the same.
cluster_synced_files: [~/gensweep/versions]
setup_commands: []
head_setup_commands: [bash ~/gensweep/scripts/setup_node.sh head]
worker_setup_commands: [bash ~/gensweep/scripts/setup_node.sh worker]

# Ray's newer autoscaler starts no worker for the local provider.
head_start_ray_commands:
  - ~/gensweep/.venv/bin/ray stop
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0 ~/gensweep/.venv/bin/ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ~/gensweep/.venv/bin/ray stop
  - ulimit -n hard; ~/gensweep/.venv/bin/ray start --address=$RAY_HEAD_IP:6379
