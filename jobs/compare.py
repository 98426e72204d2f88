"""`nextclick compare` as a job: ray job submit --working-dir . -- python jobs/compare.py ARGUMENTS"""

from launch import launch

launch("compare")
