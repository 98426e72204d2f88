"""`nextclick evaluate` as a job: ray job submit --working-dir . -- python jobs/evaluate.py ARGUMENTS"""

from launch import launch

launch("evaluate")
