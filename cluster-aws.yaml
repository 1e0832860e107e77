# Spot GPUs on AWS that scale to zero, with the store in S3. This file passes Ray's schema, and has never been started.
# Change the fields marked CHANGE, and install boto3 (`pip install boto3`). "AWS" in docs/clusters.md has the commands
# that make the workers' role and, after the first `ray up`, let the head pass it on. No worker starts without them.
#
#     ray up cluster-aws.yaml
#     python orchestrator/launch.py
#
# The head costs money until `ray down cluster-aws.yaml`. docs/clusters.md has the rest.
cluster_name: gensweep-aws
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # CHANGE: the bucket's
  cache_stopped_nodes: false  # spot instances cannot be stopped
  store: s3://BUCKET/gensweep  # CHANGE

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it only runs the driver
    max_workers: 0
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image IMAGE_ID  # CHANGE: an Ubuntu 24.04 image of your region with NVIDIA's driver and python3-venv
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 120, VolumeType: gp3}}]
  gpu:
    resources: {CPU: 4, GPU: 1}
    min_workers: 0
    max_workers: 8
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: gensweep-worker}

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

# Ray's defaults would install a nightly Ray and open the dashboard to all, so every command is given here.
cluster_synced_files: [~/gensweep/versions]
setup_commands: []
head_setup_commands: [bash ~/gensweep/scripts/setup_node.sh head boto3]
worker_setup_commands: [bash ~/gensweep/scripts/setup_node.sh worker]

head_start_ray_commands:
  - ~/gensweep/.venv/bin/ray stop
  - >-
    ulimit -n hard; RAY_enable_autoscaler_v2=0 ~/gensweep/.venv/bin/ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ~/gensweep/.venv/bin/ray stop
  - ulimit -n hard; ~/gensweep/.venv/bin/ray start --address=$RAY_HEAD_IP:6379
