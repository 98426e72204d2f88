"""`nextclick tune` as a job: ray job submit --working-dir . -- python jobs/tune.py ARGUMENTS"""

from launch import launch

launch("tune")
