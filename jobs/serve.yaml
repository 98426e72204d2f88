# serve deploy jobs/serve.yaml
#
# Every node needs nextclick installed, NEXTCLICK_API_TOKEN in the environment of `ray start`, and the model folder at
# the same path. For Serve's fast mode, see docs/serving.md.
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  log_level: WARNING
  enable_access_log: false
applications:
  - name: nextclick
    route_prefix: /
    import_path: nextclick.serving.app:application
    args:  # any option of `nextclick serve`, with underscores
      model: /mnt/shared/shop
      replicas: 2
      max_replicas: 8
      session_shards: 2
