"""`nextclick prepare` as a job: ray job submit --working-dir . -- python jobs/prepare.py ARGUMENTS"""

from launch import launch

launch("prepare")
