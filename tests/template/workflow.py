"""Runs an example workflow's scripts with bash, as GitHub does."""

import subprocess

BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]


def scripts(job):
    """All but the installation."""
    return [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install nodetag"]


def stated(env):
    """What GitHub would fill in is empty."""
    return {name: "" if "${{" in str(value) else str(value) for name, value in env.items()}


def run(job, folder, env):
    """The exit status of the first script that fails, or 0."""
    for script in scripts(job):
        if status := subprocess.run([*BASH, script], cwd=folder, env=env, stdin=subprocess.DEVNULL, timeout=120).returncode:
            return status
    return 0
