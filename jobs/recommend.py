"""`nextclick recommend` as a job: ray job submit --working-dir . -- python jobs/recommend.py ARGUMENTS"""

from launch import launch

launch("recommend")
