"""`nextclick replay` as a job: ray job submit --working-dir . -- python jobs/replay.py ARGUMENTS"""

from launch import launch

launch("replay")
