"""`nextclick deploy` as a job: ray job submit --working-dir . -- python jobs/deploy.py ARGUMENTS"""

from launch import launch

launch("deploy")
