# A Ray cluster on AWS: a CPU head, and GPU workers that come and go with the work. docs/clusters.md has the steps.
# Replace each value that says REPLACE.
cluster_name: nextclick
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-gpu
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_worker_niceness=0
    - --env RAY_SERVE_ENABLE_HA_PROXY=1
    - --env RAY_SERVE_THROUGHPUT_OPTIMIZED=1
    - --env RAY_SERVE_HAPROXY_LOG_TARGET=/dev/null

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      # Without a group of your own, Ray makes one that opens SSH to every address.
      SecurityGroupIds: [sg-REPLACE]
      # The shared storage is an S3 bucket, which both profiles may read and write. This one also starts the workers.
      IamInstanceProfile: {Name: REPLACE-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, Encrypted: true}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      SecurityGroupIds: [sg-REPLACE]
      IamInstanceProfile: {Name: REPLACE-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, Encrypted: true}}]

file_mounts:
  ~/nextclick: .
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/.nextclick/api_token: ~/.nextclick/api_token
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install -c ~/nextclick/constraints.txt ~/nextclick
head_setup_commands:
  - pip install boto3

# The dashboard, which takes jobs, listens on loopback: `ray dashboard cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    NEXTCLICK_API_TOKEN=$(cat ~/.nextclick/api_token)
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
