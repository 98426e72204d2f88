"""`nextclick train` as a job: ray job submit --working-dir . -- python jobs/train.py ARGUMENTS"""

from launch import launch

launch("train")
