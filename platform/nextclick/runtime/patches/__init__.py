"""The only code that reaches into Ray's private parts: to keep Ray quiet, on loopback and cleanly stopped.

Ray has no setting for any of these. None is here for speed, so a laptop runs the code that a cluster does.
"""
